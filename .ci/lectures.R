# The lectures' steps with R2jags, tidybayes and bayesplot, with only library() changed.
library(jagslite)
library(tidybayes)
library(bayesplot)

fabric <- read.csv("models/fabric.csv")
set.seed(1)
mod <- jags(data = list(y.i = fabric$y.i, x.i = fabric$x.i, n = nrow(fabric)),
            parameters.to.save = c("alpha", "beta", "lambda.i", "yrep"),
            model.file = "models/fabric.bug", n.iter = 4000, n.burnin = 2000, n.thin = 2)

rates <- mod$BUGSoutput$sims.matrix |> gather_rvars(lambda.i[i]) |> median_qi(.value)
stopifnot(rates$i == 1:32, all.equal(rates$.value, as.vector(mod$BUGSoutput$median$lambda.i), check.attributes = FALSE))
stopifnot(all.equal(median_qi(spread_draws(mod, beta))$.lower, mod$q2.5$beta))

pdf(NULL)
print(check <- ppc_stat(fabric$y.i, mod$BUGSoutput$sims.list$yrep, stat = "sd", bins = 30))
stopifnot(all.equal(check$data$value, apply(mod$sims.list$yrep, 1, sd)))
print(mcmc_trace(mod$BUGSoutput$sims.array, c("alpha", "beta")))
