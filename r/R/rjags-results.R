# The methods of what jags.samples() and dic.samples() return.

axes <- function(x) if (is.null(names(dim(x)))) character(length(dim(x))) else names(dim(x))

summary.mcarray <- function(object, FUN = mean, ...) {
  own <- which(!axes(object) %in% c("iteration", "chain"))
  if (is.null(dim(object))) return(list(stat = unclass(object)))
  values <- array(object, unname(dim(object)))
  stat <- if (length(own)) apply(values, own, FUN, ...) else FUN(as.vector(values), ...)
  list(stat = stat, drop.dims = dim(object)[axes(object) != ""])
}

print.mcarray <- function(x, ...) {
  shown <- summary(x)
  print(shown$stat, ...)
  if (length(shown$drop.dims)) cat("Means over", paste0(shown$drop.dims, " ", names(shown$drop.dims), "(s)"), "\n")
  invisible(x)
}

as.mcmc.list.mcarray <- function(x, ...) {
  if (!identical(utils::tail(axes(x), 2), c("iteration", "chain"))) stop("This is not a trace.", call. = FALSE)
  shape <- utils::head(dim(x), -2)
  columns <- attr(x, "varname")
  if (prod(shape) > 1) {
    columns <- paste0(columns, "[", do.call(paste, c(unname(expand.grid(lapply(shape, seq_len))), sep = ",")), "]")
  }
  span <- attr(x, "iterations")
  mcmc.list(lapply(asplit(x, length(dim(x))), function(chain) {
    values <- matrix(chain, ncol = length(columns), byrow = TRUE, dimnames = list(NULL, columns))
    mcmc(values, start = span[["start"]], thin = span[["thin"]])
  }))
}

print.dic <- function(x, digits = 4, ...) {
  figures <- c(sum(x$deviance), sum(x$penalty), sum(x$deviance, x$penalty))
  writeLines(paste(c("Mean deviance:", "penalty", "Penalized deviance:"), vapply(figures, format, "", digits = digits)))
  invisible(x)
}

diffdic <- function(dic1, dic2) {
  if (!identical(dic1$type, dic2$type) || !identical(names(dic1$deviance), names(dic2$deviance))) {
    stop("The two must have the same type of penalty and the same observed nodes.", call. = FALSE)
  }
  structure(unclass(dic1$deviance + dic1$penalty - dic2$deviance - dic2$penalty), class = "diffdic")
}

"-.dic" <- function(e1, e2) diffdic(e1, e2)

print.diffdic <- function(x, ...) {
  cat("Difference: ", sum(x), "\nSample standard error: ", stats::sd(x) * sqrt(length(x)), "\n", sep = "")
  invisible(x)
}
