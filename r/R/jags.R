# The jags() of R2jags and jagsUI.

# The last two classes let packages such as tidybayes and MCMCvis read it.
as_fit <- function(fields, kept, given) {
  fields$overlap0 <- lapply(fields$overlap0, `==`, 1)
  fields$BUGSoutput$model.file <- given$model.file
  structure(c(fields, list(model = as_model(kept)), given), class = c("jagslite", "rjags", "jagsUI"))
}

jags <- function(data = NULL, inits = NULL, parameters.to.save = NULL, model.file = "model.bug", n.chains = 3,
                 n.iter = NULL, n.burnin = NULL, n.thin = NULL, DIC = TRUE, n.adapt = NULL, ...,
                 pD = FALSE, n.iter.pd = NULL, jags.seed = NULL, seed = jags.seed, n.cores = NULL, codaOnly = NULL,
                 store.data = FALSE, working.directory = NULL, progress.bar = if (interactive()) "text",
                 quiet = FALSE, verbose = !quiet, envir = parent.frame()) {
  if (!is.null(working.directory)) {
    earlier <- setwd(working.directory)
    on.exit(setwd(earlier))
  }
  code <- model_code(model.file)
  untabled <- if (is.character(codaOnly)) codaOnly
  arguments <- list(
    code = code, data = model_data(data, code, envir), inits = model_inits(inits, n.chains),
    names = as.list(unname(parameters.to.save)), untabled = as.list(untabled), n_chains = n.chains,
    lengths = list(n_iter = n.iter, n_burnin = n.burnin, n_thin = n.thin, n_adapt = n.adapt),
    seed = seed, drawn = drawn_seed(), plummer = pD, further = list(...), dic = DIC, n_jobs = n.cores,
    progress = verbose && shows_progress(progress.bar)
  )
  source <- if (is.character(model.file)) model.file else code
  given <- list(model.file = source, modfile = source, codaOnly = untabled, run.date = Sys.time())
  if (store.data) given <- c(given, list(data = data, inits = inits))
  ask("jags", arguments, finish = function(fields, kept) as_fit(fields, kept, given))
}

# Chains always run side by side.
jags.parallel <- jags

update.jagslite <- function(object, n.iter = 1000, n.thin = object$mcmc.info$n.thin,
                            parameters.to.save = object$parameters.to.save, DIC = object$calc.DIC, ...) {
  names <- c(setdiff(parameters.to.save, "deviance"), if (DIC) "deviance")
  arguments <- list(names = as.list(names), untabled = as.list(object$codaOnly), n_iter = n.iter, n_thin = n.thin,
                    n_adapt = object$mcmc.info$n.adapt)
  given <- object[intersect(c("model.file", "modfile", "codaOnly", "run.date", "data", "inits"), names(object))]
  ask("more_draws", arguments, object$model$ptr(), shows_progress(...), function(fields, kept) {
    as_fit(fields, kept, given)
  })
}

autojags <- function(data, ..., n.update = 2, envir = parent.frame()) {
  if (!inherits(data, "jagslite")) return(jags(data, ..., envir = envir))
  for (round in seq_len(n.update)) {
    data <- suppressWarnings(update(data, ...), classes = if (round < n.update) "jagslite_convergence_warning")
    if (data$converged) break
  }
  data
}

# A fit that readRDS() returns builds its model when it needs to.
recompile <- function(object, ...) invisible(NULL)
