# rjags's functions.

as_model <- function(kept) {
  force(kept)
  structure(class = c("jagslite_model", "jags"), list(
    ptr = function() kept,
    data = function() ask("data", kept = kept),
    model = function() ask("code", kept = kept),
    state = function(internal = FALSE) ask("state", list(internal = internal), kept),
    nchain = function() kept$n_chains,
    iter = function() kept$iteration,
    sync = function() invisible(NULL),
    recompile = function() invisible(NULL)
  ))
}

on_model <- function(model, name, arguments, ...) {
  if (!inherits(model, "jagslite_model")) stop("This needs a model made by jagslite's jags.model().", call. = FALSE)
  ask(name, arguments, model$ptr(), shows_progress(...))
}

jags.model <- function(file, data = NULL, inits = NULL, n.chains = 1, n.adapt = 1000, quiet = FALSE) {
  code <- model_code(file)
  arguments <- list(code = code, data = model_data(data, code, parent.frame()), inits = model_inits(inits, n.chains),
                    n_chains = n.chains, n_adapt = n.adapt, drawn = drawn_seed(), progress = !quiet && shows_progress())
  ask("new_model", arguments, finish = function(value, kept) as_model(kept))
}

adapt <- function(object, n.iter, end.adaptation = FALSE, ...) on_model(object, "update", list(n_iter = n.iter), ...)

update.jagslite_model <- function(object, n.iter = 1, ...) {
  on_model(object, "update", list(n_iter = n.iter), ...)
  invisible(NULL)
}

coda.samples <- function(model, variable.names, n.iter, thin = 1, na.rm = TRUE, ...) {
  arguments <- list(names = as.list(unname(variable.names)), n_iter = n.iter, thin = thin, na_rm = na.rm)
  on_model(model, "coda_samples", arguments, ...)
}

jags.samples <- function(model, variable.names, n.iter, thin = 1, type = "trace", force.list = FALSE, ...) {
  arguments <- list(names = as.list(unname(variable.names)), types = as.list(unname(type)), n_iter = n.iter,
                    thin = thin, by_type = force.list)
  on_model(model, "jags_samples", arguments, ...)
}

dic.samples <- function(model, n.iter, thin = 1, type = "pD", ...) {
  on_model(model, "dic_samples", list(n_iter = n.iter, thin = thin, kind = type), ...)
}

list.samplers <- function(object) on_model(object, "samplers", list())

variable.names.jagslite_model <- function(object, ...) on_model(object, "variable_names", list())

coef.jagslite_model <- function(object, chain = 1, ...) object$state()[[chain]]

print.jagslite_model <- function(x, ...) {
  writeLines(c(x$model(), sprintf("%d chain(s), at iteration %.0f", x$nchain(), x$iter())))
  invisible(x)
}

load.module <- function(name, ...) invisible(ask("modules", list(name = name)))
unload.module <- function(name, ...) invisible(NULL)
list.modules <- function() ask("modules")
set.factory <- function(name, type, state) invisible(NULL)
jags.version <- function() package_version(ask("version"))
