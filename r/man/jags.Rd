\name{jags}
\alias{jags}
\alias{jags.parallel}
\alias{autojags}
\alias{update.jagslite}
\alias{partial.fit}
\alias{recompile}
\alias{traceplot}
\title{Fit a model in one call, as R2jags and jagsUI do}
\description{
\code{jags} compiles a model, finds starting values and samples. Without \code{n.iter}, it runs until the chains have
converged. \code{set.seed} repeats a run.

\code{update} returns the draws of \code{n.iter} more iterations, and takes the earlier ones as burn-in. It also works
on a fit that \code{readRDS} has read, so \code{recompile} does nothing. After Ctrl-C or \code{max.time},
\code{partial.fit} returns the draws so far.
}
\usage{
jags(data = NULL, inits = NULL, parameters.to.save = NULL,
     model.file = "model.bug", n.chains = 3, n.iter = NULL, n.burnin = NULL,
     n.thin = NULL, DIC = TRUE, n.adapt = NULL, ..., pD = FALSE,
     n.iter.pd = NULL, jags.seed = NULL, seed = jags.seed, n.cores = NULL,
     codaOnly = NULL, store.data = FALSE, working.directory = NULL,
     progress.bar = if (interactive()) "text", quiet = FALSE,
     verbose = !quiet, envir = parent.frame())
autojags(data, ..., n.update = 2, envir = parent.frame())
\method{update}{jagslite}(object, n.iter = 1000, n.thin = object$mcmc.info$n.thin,
     parameters.to.save = object$parameters.to.save, DIC = object$calc.DIC, ...)
partial.fit()
recompile(object, ...)
traceplot(x, parameters = varname, varname = NULL, ...)
}
\arguments{
  \item{data}{A named list, a data frame, an environment, the names of objects, or a file's name. A factor stands for
    its codes. \code{autojags} also takes a fit to update.}
  \item{inits}{Optional. A list for each chain, one list for all, or a function of nothing or of \code{chain}.}
  \item{parameters.to.save}{Variables, or parts such as \code{"b[1:2]"}. By default, the unobserved stochastic ones.}
  \item{model.file}{A file's name, a connection, an R function whose body is the model, or the text.}
  \item{n.chains}{The number of chains.}
  \item{n.iter}{Iterations a chain, with the burn-in.}
  \item{n.burnin}{By default, half of \code{n.iter}.}
  \item{n.thin}{By default, enough to keep about 1,000 draws a chain.}
  \item{DIC}{Whether to save the deviance.}
  \item{n.adapt}{Iterations before the burn-in. By default, enough for the two to come to 1,000.}
  \item{...}{The arguments of Python's \code{jags}, with dots, such as \code{max.time}, \code{sampler} and
    \code{checkpoint}. Those that choose how JAGS works, such as \code{modules} and \code{parallel}, have no effect.}
  \item{pD}{Whether \code{BUGSoutput$pD} is Plummer's penalty, with \code{DIC2}. Otherwise it equals \code{pV}.}
  \item{n.iter.pd}{No effect: \code{pD} comes from the saved draws.}
  \item{jags.seed, seed}{A seed. By default it is drawn from R's generator.}
  \item{n.cores}{The number of threads.}
  \item{codaOnly}{Variables to leave out of \code{summary}.}
  \item{store.data}{Whether the result holds \code{data} and \code{inits}.}
  \item{working.directory}{Where files are looked for.}
  \item{progress.bar, quiet, verbose}{Whether to show progress: \code{"text"} or \code{"none"}.}
  \item{envir}{Where the names in \code{data} are looked up.}
  \item{n.update}{The most updates that \code{autojags} makes to a fit.}
  \item{object, x}{A fit.}
  \item{parameters, varname}{The variables to plot.}
}
\value{
A list with R2jags's \code{BUGSoutput}, and jagsUI's \code{sims.list}, \code{mean}, \code{sd}, \code{q2.5} to
\code{q97.5}, \code{overlap0}, \code{f}, \code{Rhat}, \code{n.eff}, \code{summary}, \code{samples}, \code{pD} and
\code{DIC}. It also has \code{model}, \code{converged}, \code{verdict} and \code{seed}. R-hat and the effective sample
size are rank-normalised. \code{as.mcmc.list} and posterior's \code{as_draws} functions convert it.

A fault is an error of class \code{jagslite_error}. Warnings have the class \code{jagslite_model_warning} or
\code{jagslite_convergence_warning}.
}
\examples{
\donttest{
model <- function() {
  y ~ dbin(p, 20)
  p ~ dbeta(1, 1)
}
fit <- jags(list(y = 7), parameters.to.save = "p", model.file = model)
fit$mean$p
}
}
