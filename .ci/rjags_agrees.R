# Compares two results of rjags_script.R: Rscript .ci/rjags_agrees.R THEIRS.rds OURS.rds
library(coda)
theirs <- readRDS(commandArgs(TRUE)[1])
ours <- readRDS(commandArgs(TRUE)[2])

# Everything but the values. JAGS skips adaptation when it has nothing to tune, so only the spans of iterations count.
form <- function(x) {
  about <- attributes(x)
  for (name in intersect(c("mcpar", "iterations"), names(about))) about[[name]] <- about[[name]] - about[[name]][1] * c(1, 1, 0)
  list(about = about[sort(names(about))], parts = if (is.list(x)) lapply(x, form) else is.na(as.vector(x)))
}
differences <- all.equal(form(theirs), form(ours))
if (!isTRUE(differences)) stop(paste(differences, collapse = "\n"))
stopifnot(all.equal(theirs$data, ours$data), identical(theirs$names, ours$names), theirs$chains == ours$chains)

figures <- lapply(list(theirs$coda, ours$coda), function(draws) summary(draws)$statistics)
error <- sqrt(figures[[1]][, "Time-series SE"]^2 + figures[[2]][, "Time-series SE"]^2)
z <- (figures[[1]][, "Mean"] - figures[[2]][, "Mean"]) / error
spread <- figures[[1]][, "SD"] / figures[[2]][, "SD"]
totals <- sapply(list(theirs, ours), function(x) c(sum(x$pD$deviance), sum(x$pD$penalty), sum(x$popt$penalty)))
cat(sprintf("The same shapes and names. Of %d means, the farthest is %.1f standard errors away.\n", length(z), max(abs(z))))
cat(sprintf("%s: %.2f in rjags, %.2f here\n", c("deviance", "pD", "popt"), totals[, 1], totals[, 2]), sep = "")
stopifnot(abs(z) < 5, abs(log(spread)) < 0.05, abs(log(totals[, 1] / totals[, 2])) < c(0.01, 0.05, 0.15))
