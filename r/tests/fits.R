# The fields of R2jags and jagsUI agree with each other and with the draws.
library(jagslite)

model <- "model {
  for (i in 1:2) { for (j in 1:3) { B[i, j] ~ dnorm(10 * i - 7 * j, 1); y[i, j] ~ dnorm(B[i, j], 1) } }
  for (k in 2:3) { gap[k] <- B[1, k] }
  a ~ dnorm(0.5, 1)
}"
prior <- outer(10 * 1:2, 7 * 1:3, "-")
data <- list(y = prior + 2)
set.seed(1)
fit <- jags(data, NULL, c("gap", "a", "B"), model, n.chains = 2, n.iter = 5000, n.burnin = 1000, n.thin = 2)
bugs <- fit$BUGSoutput
cells <- c("B[1,1]", "B[2,1]", "B[1,2]", "B[2,2]", "B[1,3]", "B[2,3]")
stopifnot(
  "the exact posterior" = abs(fit$mean$B - (prior + 1)) < 5 * sqrt(0.5 / 4000),
  "R2jags's order" = identical(colnames(bugs$sims.matrix), c(cells, "a", "deviance", "gap[2]", "gap[3]")),
  "jagsUI's order" = identical(rownames(fit$summary), c("gap[2]", "gap[3]", "a", cells, "deviance")),
  identical(colnames(bugs$summary), c("mean", "sd", "2.5%", "25%", "50%", "75%", "97.5%", "Rhat", "n.eff")),
  identical(dim(bugs$sims.array), c(2000L, 2L, 10L)),
  c(bugs$n.iter, bugs$n.burnin, bugs$n.thin, bugs$n.keep, bugs$n.sims) == c(5000, 1000, 2, 2000, 4000),
  identical(fit$sims.list$B[, 2, 3], bugs$sims.matrix[, "B[2,3]"]),
  identical(bugs$sims.list$B, fit$sims.list$B),
  identical(bugs$sims.list$a, matrix(fit$sims.list$a)),
  identical(dim(bugs$sims.list$gap), c(4000L, 2L)),
  identical(fit$mean$gap[1], NA_real_),
  identical(as.vector(fit$samples[[2]][, "a"]), bugs$sims.array[, 2, "a"]),
  all.equal(fit$q2.5$B, apply(fit$sims.list$B, 2:3, quantile, 0.025)),
  all.equal(fit$f$a, mean(fit$sims.list$a > 0)),
  all.equal(fit$f$B[1, 2], mean(fit$sims.list$B[, 1, 2] < 0)),
  identical(fit$overlap0$B, prior == -1),
  all.equal(fit$pD, mean(apply(bugs$sims.array[, , "deviance"], 2, var)) / 2),
  all.equal(bugs$DIC, fit$mean$deviance + fit$pD),
  fit$converged,
  any(grepl("^Converged", capture.output(print(fit)))),
  any(grepl("^B\\[2,3\\]", capture.output(print(bugs)))),
  identical(mcpar(as.mcmc.list(fit)[[1]]), c(1002, 5000, 2)),
  all.equal(as.mcmc(fit), as.mcmc.list(bugs))
)
if (requireNamespace("posterior", quietly = TRUE)) {
  stopifnot(
    all.equal(mean(posterior::as_draws_rvars(fit)$B), fit$mean$B, check.attributes = FALSE),
    posterior::nchains(posterior::as_draws_df(fit)) == 2
  )
}

pdf(NULL)
traceplot(fit, "B")

# A fit that was saved carries on just as the original does, in another process.
saveRDS(fit, file <- tempfile())
code <- "f <- commandArgs(TRUE); saveRDS(update(readRDS(f), 2000)$samples, f)"
system2(file.path(R.home("bin"), "Rscript"), shQuote(c("-e", "library(jagslite)", "-e", code, file)))
more <- update(fit, n.iter = 2000)
stopifnot(identical(readRDS(file), more$samples), start(more$samples) == 5002, more$BUGSoutput$n.keep == 1000)

# jagsUI's call, which has no burn-in because JAGS adapts first.
fit <- jags(data, parameters.to.save = c("a", "B"), model.file = model, n.chains = 3, n.adapt = NULL, n.iter = 1500,
            n.burnin = 0, parallel = TRUE, modules = "glm", codaOnly = "B", DIC = FALSE, verbose = FALSE)
stopifnot(fit$mcmc.info$n.samples == 4500, fit$mcmc.info$n.adapt == 1000, identical(rownames(fit$summary), "a"))

# With no length it converges, and pD is six times the posterior's share of each node's variance.
fit <- autojags(data, model.file = model, pD = TRUE)
stopifnot(fit$converged, abs(fit$BUGSoutput$pD - 3) < 0.3, autojags(fit)$converged)
