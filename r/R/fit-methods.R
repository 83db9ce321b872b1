# Printing a fit, and handing it to coda and posterior.

print_table <- function(table, bugs, digits) {
  cat(sprintf("%d chains of %.0f iterations, of which %.0f were burn-in, thinned by %.0f: %.0f draws.\n\n",
              bugs$n.chains, bugs$n.iter, bugs$n.burnin, bugs$n.thin, bugs$n.sims))
  print(round(table, digits))
  if (bugs$isDIC) cat(sprintf("\nDIC = %.1f, with pV = %.1f (half the variance of the deviance).\n", bugs$DIC, bugs$pV))
}

print.jagslite <- function(x, digits = 3, ...) {
  print_table(x$summary[, !colnames(x$summary) %in% c("overlap0", "f"), drop = FALSE], x$BUGSoutput, digits)
  writeLines(strwrap(x$verdict))
  invisible(x)
}

print.jagslite_bugs <- function(x, digits = 3, ...) {
  print_table(x$summary, x, digits)
  invisible(x)
}

summary.jagslite <- function(object, ...) object$summary

as.mcmc.list.jagslite <- function(x, ...) x$samples

# As R2jags's, this gives all the chains.
as.mcmc.jagslite <- function(x, ...) x$samples[, colnames(x$BUGSoutput$sims.matrix), drop = FALSE]

as.mcmc.list.jagslite_bugs <- function(x, ...) {
  mcmc.list(lapply(asplit(x$sims.array, 2), mcmc, start = x$n.burnin + x$n.thin, thin = x$n.thin))
}

as_draws.jagslite <- function(x, ...) posterior::as_draws_array(x$BUGSoutput$sims.array)

plot.jagslite <- function(x, ...) plot(x$samples, ...)

traceplot <- function(x, parameters = varname, varname = NULL, ...) {
  if (!inherits(x, "jagslite")) return(coda::traceplot(x, ...))
  columns <- varnames(x$samples)
  chosen <- is.null(parameters) | columns %in% parameters | sub("\\[.*", "", columns) %in% parameters
  coda::traceplot(x$samples[, chosen, drop = FALSE])
}
