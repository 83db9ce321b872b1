\name{jags.model}
\alias{jags.model}
\alias{adapt}
\alias{update.jagslite_model}
\alias{coda.samples}
\alias{jags.samples}
\alias{dic.samples}
\alias{diffdic}
\alias{list.samplers}
\title{Run a model step by step, as rjags does}
\description{
\code{jags.model} compiles a model and starts its chains. \code{adapt} and \code{update} run them, and both tune the
samplers until the first draws are saved. A model that \code{readRDS} has read carries on where it was.
}
\usage{
jags.model(file, data = NULL, inits = NULL, n.chains = 1, n.adapt = 1000,
           quiet = FALSE)
adapt(object, n.iter, end.adaptation = FALSE, ...)
\method{update}{jagslite_model}(object, n.iter = 1, ...)
coda.samples(model, variable.names, n.iter, thin = 1, na.rm = TRUE, ...)
jags.samples(model, variable.names, n.iter, thin = 1, type = "trace",
             force.list = FALSE, ...)
dic.samples(model, n.iter, thin = 1, type = "pD", ...)
diffdic(dic1, dic2)
list.samplers(object)
}
\arguments{
  \item{file, data, inits, n.chains}{As \code{model.file} and the others in \code{\link{jags}}.}
  \item{n.adapt, n.iter}{Iterations a chain.}
  \item{quiet}{Whether to hide progress.}
  \item{object, model}{A model.}
  \item{end.adaptation}{No effect.}
  \item{variable.names}{Variables, parts such as \code{"b[1:2]"}, or \code{"deviance"}.}
  \item{thin}{One draw in so many is kept.}
  \item{na.rm}{Whether to leave out an element of which any draw is \code{NA}.}
  \item{type}{\code{"trace"}, \code{"mean"} or \code{"variance"}; for \code{dic.samples}, \code{"pD"} or \code{"popt"}.}
  \item{force.list}{Whether to return a list by type even if there is only one.}
  \item{dic1, dic2}{Results of \code{dic.samples} on the same observations.}
  \item{...}{\code{progress.bar}: \code{"text"} or \code{"none"}.}
}
\value{
\code{adapt} says whether every chain has chosen its samplers. \code{coda.samples} returns an \code{mcmc.list}.
\code{jags.samples} returns a list of arrays, whose last dimensions are the iteration and the chain.
\code{dic.samples} returns the mean \code{deviance} and the \code{penalty} of each observed node.
}
