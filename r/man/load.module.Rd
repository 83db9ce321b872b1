\name{load.module}
\alias{load.module}
\alias{unload.module}
\alias{list.modules}
\alias{set.factory}
\alias{jags.version}
\title{JAGS's modules}
\description{
What JAGS's own modules offer is always present, and samplers are chosen from a model's structure, so these change
nothing. Loading any other module is an error. \code{jags.version} is that of the JAGS whose language is followed.
}
\usage{
load.module(name, ...)
unload.module(name, ...)
list.modules()
set.factory(name, type, state)
jags.version()
}
\arguments{
  \item{name}{A module's or a factory's name.}
  \item{type, state, ...}{No effect.}
}
