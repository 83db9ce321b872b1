# R's values arrive in the model as they were, and come back in their own shapes.
library(jagslite)
options(warn = 2)

echo <- function(body, data) {
  model <- jags.model(textConnection(paste("model { z ~ dnorm(0, 1)\n", body, "}")), data, n.adapt = 0)
  summary(jags.samples(model, "out", 1)$out)$stat
}
cube <- array(1:24, 2:4)
stopifnot(
  "array order" = identical(echo("out <- A", list(A = cube)), cube + 0),
  "one cell" = echo("out <- A[2, 1, 3]", list(A = cube)) == cube[2, 1, 3],
  "a factor is its codes" = echo("out <- g", list(g = factor(c("b", "a", "b"), c("b", "a")))) == c(1, 2, 1),
  "logicals" = echo("out <- g", list(g = c(TRUE, FALSE))) == c(1, 0),
  "a vector of one" = echo("for (i in 1:n) { out[i] <- 2 * x[i] }", list(n = 1L, x = 4)) == 8,
  "a matrix of one row" = echo("out <- X[1, 2]", list(X = matrix(5:6, 1))) == 6,
  "a data frame" = echo("out <- X[3, 2]", list(X = data.frame(a = 1:3, b = c(7, 8, 9)))) == 9,
  "a table" = echo("out <- k", list(k = table(c(1, 1, 2)))) == c(2, 1),
  "an environment" = echo("out <- x", list2env(list(x = 3, other = "text"))) == 3
)

for (y in list(c(1, NA), c(1L, NA), c(TRUE, NA), factor(c("a", NA)))) {
  fit <- jags(list(y = y), NULL, "y", "model { for (i in 1:2) { y[i] ~ dpois(3) } }", n.iter = 2000, seed = 1)
  stopifnot("NA is unknown" = fit$sd$y[1] == 0, abs(fit$mean$y[2] - 3) < 5 * sqrt(3 / 3000))
}

# The model as a function, the data as names, and each form of inits.
model <- function() {
  for (i in 1:n) {
    y[i] ~ dnorm(mu, 1.0E-0)
  }
  mu ~ dnorm(0, 1.0E-6) %_% T(0, )
}
in_a_function <- function(names) {
  y <- c(4, 6)
  n <- 2
  jags(names, function() list(mu = runif(1)), "mu", model, seed = 1)
}
for (names in list(c("y", "n"), list("y", "n"))) stopifnot(abs(in_a_function(names)$mean$mu - 5) < 0.15)

starts <- function(inits) {
  sapply(jags.model(model, list(y = 1:2, n = 2), inits, n.chains = 2, n.adapt = 0)$state(), `[[`, "mu")
}
stopifnot(
  all.equal(starts(function(chain) list(mu = chain)), c(1, 2)),
  all.equal(starts(list(mu = 3)), c(3, 3)),
  all.equal(starts(list(list(mu = 4), list(mu = 5))), c(4, 5)),
  all.equal(starts(list(first = list(mu = 4), second = list(mu = 5))), c(4, 5))
)

draws <- function(r_seed, inits = NULL) {
  set.seed(r_seed)
  coda.samples(jags.model(model, list(y = 1:2, n = 2), inits), "mu", 5)
}
own <- list(.RNG.name = "base::Super-Duper", .RNG.seed = 7)
stopifnot(identical(draws(1), draws(1)), !identical(draws(1), draws(2)), identical(draws(1, own), draws(2, own)))
