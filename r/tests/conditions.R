# Faults, warnings, progress and Ctrl-C arrive as R's own.
library(jagslite)

model <- "model {\n  y ~ dpois(mu)\n  mu ~ dgamma(1, 1)\n}"
says <- function(call, class, ...) {
  said <- tryCatch(call, error = identity, warning = identity)
  stopifnot(inherits(said, class), vapply(c(...), grepl, NA, conditionMessage(said), fixed = TRUE))
}
says(jags(list(y = -1), model.file = model), "jagslite_error", "line 2", "y ~ dpois(mu)", "^")
says(jags(list(y = "a"), model.file = model), "jagslite_error", "holds text", "make it a factor")
says(jags(list(y = 1, y = 2), model.file = model), "jagslite_error", "given twice")
says(jags(list(y = 1, 2), model.file = model), "error", "has a name")
says(jags(list(y = 1), model.file = "absent.bug"), "jagslite_error", "no file absent.bug")
says(jags(list(y = 1), model.file = model, n.iter = 10, n.burnin = 20), "jagslite_error", "n.burnin")
says(jags(list(y = 1), model.file = model, max.tim = 3), "jagslite_error", "Did you mean max.time?")
says(jags(list(y = 1), list(list(), list()), model.file = model), "jagslite_error", "2 sets", "n.chains is 3")
says(jags(list(y = 1, spare = 2), model.file = model), "jagslite_model_warning", "does not use spare")
says(jags(list(y = 1), NULL, c("mu", "muu"), model), "jagslite_model_warning", "muu is not saved")
says(jags(list(y = 1), model.file = model, n.iter = 40), "jagslite_convergence_warning", "Not converged")
says(coda.samples(jags.model(model), "nothing", 10), "jagslite_error", "no such variable")
says(dic.samples(jags.model(model, list(y = 1)), 10), "jagslite_error", "two chains")
says(load.module("wiener"), "jagslite_error", "no module wiener")

endless <- "jags(list(y = 1), NULL, 'mu', model, n.iter = 1e12, n.burnin = 1000, n.thin = 1e6, DIC = FALSE, ...)"
run <- function(...) eval(parse(text = endless))
stopped <- tryCatch(run(max.time = 3), error = identity)
stopifnot(grepl("max.time ran out", conditionMessage(stopped)), identical(stopped$fit, partial.fit()))
stopifnot(stopped$fit$BUGSoutput$n.keep > 0)

shown <- reticulate::py_capture_output(try(run(max.time = 2, progress.bar = "text"), silent = TRUE))
stopifnot(grepl("chain 3", shown))

if (.Platform$OS.type == "unix") {
  interrupted <- function(call, after) {
    system(sprintf("(sleep %d; kill -INT %d)", after, Sys.getpid()), wait = FALSE)
    tryCatch(call, interrupt = identity)
  }
  stopifnot(interrupted(run(max.time = 60), 3)$fit$BUGSoutput$n.keep > 0)
  chains <- jags.model(model, list(y = 1))
  stopifnot(inherits(interrupted(update(chains, 1e12), 1), "interrupt"), (reached <- chains$iter()) > 1000)
  stopifnot(start(coda.samples(chains, "mu", 5)) == reached + 1)
  stopifnot("R's own Ctrl-C still works" = inherits(interrupted(for (k in 1:1e9) sqrt(k), 1), "interrupt"))
}
