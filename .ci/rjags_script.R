# One script for rjags and for jagslite: Rscript .ci/rjags_script.R PACKAGE RESULTS.rds
library(commandArgs(TRUE)[1], character.only = TRUE)

model <- "model {
  for (i in 1:n) { y[i] ~ dnorm(a[site[i]] + inprod(X[i, ], b), tau) }
  for (j in 1:3) { a[j] ~ dnorm(0, 0.1); for (k in 1:2) { Shift[j, k] <- a[j] + 10 * k } }
  for (k in 1:2) { b[k] ~ dnorm(0, 0.1) }
  for (j in 2:3) { step.up[j] <- a[j] - a[j - 1] }
  tau ~ dgamma(1, 1)
  sigma ~ dt(0, 1, 4) T(0, )
  count ~ dpois(sigma)
}"
set.seed(1)
data <- list(n = 30, site = factor(rep(c("north", "east", "west"), 10)), X = matrix(rnorm(60), 30), count = 2)
data$y <- replace(rnorm(30, as.integer(data$site) + data$X %*% c(1, -1)), 4, NA)
inits <- function(chain) list(tau = chain, .RNG.name = "base::Mersenne-Twister", .RNG.seed = chain)

load.module("dic")
m <- jags.model(textConnection(model), data, inits, n.chains = 3, n.adapt = 1000, quiet = TRUE)
results <- list(adapted = adapt(m, 500))
update(m, 500)
results <- c(results, list(
  coda = coda.samples(m, c("tau", "sigma", "a", "b", "Shift", "step.up", "y[4]", "deviance"), 20000, thin = 2),
  one = coda.samples(m, "tau", 10),
  part = coda.samples(m, c("a[2:3]", "Shift[2,1:2]"), 10),
  arrays = jags.samples(m, c("tau", "Shift", "step.up", "a[2:3]", "Shift[2,1:2]"), 11, thin = 2),
  means = jags.samples(m, c("Shift", "tau"), 10, type = "mean"),
  types = jags.samples(m, "a", 10, type = c("mean", "variance")),
  as_coda = as.mcmc.list(jags.samples(m, "Shift", 4)$Shift),
  pD = dic.samples(m, 20000),
  popt = dic.samples(m, 20000, type = "popt"),
  state = coef(m),
  data = m$data(),
  names = sort(variable.names(m)),
  chains = m$nchain()
))
saveRDS(results, commandArgs(TRUE)[2])
