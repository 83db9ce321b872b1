# R's values, in the forms that cross to Python.

model_code <- function(model) {
  if (is.function(model)) {
    # R needs %_% to parse a truncation, which the model's language does without.
    lines <- gsub("%_%", "", deparse(body(model), width.cutoff = 500, control = "digits17"), fixed = TRUE)
    return(paste(c("model", if (lines[1] == "{") lines else c("{", lines, "}")), collapse = "\n"))
  }
  if (inherits(model, "connection")) model <- c(readLines(model, warn = FALSE), "")
  if (!is.character(model) || !length(model)) {
    stop("The model must be a file's name, a connection, a function or its text.", call. = FALSE)
  }
  enc2utf8(paste(model, collapse = "\n"))
}

# Numbers cross as one block of bytes. A factor crosses as its codes, and text is left for Python to refuse.
as_numbers <- function(x) {
  if (is.data.frame(x)) x <- if (any(vapply(x, is.character, NA))) as.matrix(x) else data.matrix(x)
  if (isS4(x)) x <- as.matrix(x)
  if (is.character(x)) return(as.list(as.vector(x)))
  if (is.list(x)) return(lapply(unname(x), function(part) if (length(part) == 1) part else as_numbers(part)))
  if (!is.atomic(x) || is.complex(x)) return(class(x)[1])
  list(.bytes = writeBin(as.double(x), raw()), dim = if (is.null(dim(x))) length(x) else unname(dim(x)))
}

# A list for each name, so that Python sees a name that is given twice.
named_values <- function(values, what) {
  if (is.null(values)) return(list())
  if (!is.list(values) || sum(nzchar(names(values))) < length(values)) {
    stop(what, " must be a list in which everything has a name.", call. = FALSE)
  }
  lapply(which(unname(lengths(values)) > 0), function(k) lapply(as.list(values)[k], as_numbers))
}

model_data <- function(data, code, envir) {
  if (is.environment(data)) {
    data <- mget(ask("names_in", list(code = code)), data, mode = "numeric", ifnotfound = list(NULL))
  }
  if (is.list(data) && length(data) && is.null(names(data)) && all(vapply(data, is.character, NA))) data <- unlist(data)
  if (is.character(data)) {
    if (length(data) == 1 && !exists(data, envir) && file.exists(data)) return(data)
    data <- sapply(unname(data), get, envir = envir, simplify = FALSE)
  }
  named_values(data, "data")
}

model_inits <- function(inits, n.chains) {
  if (is.null(inits) || is.character(inits)) return(inits)
  if (is.function(inits)) {
    numbered <- "chain" %in% names(formals(inits))
    inits <- lapply(seq_len(n.chains), function(k) if (numbered) inits(chain = k) else inits())
  } else if (!length(inits) || !all(vapply(inits, function(x) is.null(x) || identical(class(x), "list"), NA))) {
    inits <- rep(list(inits), n.chains)
  }
  lapply(unname(inits), named_values, "Each chain's inits")
}

# From R's generator, so that set.seed() repeats a run.
drawn_seed <- function() sample.int(.Machine$integer.max, 1)

shows_progress <- function(progress.bar = getOption("jags.pb", if (interactive()) "text"), ...) {
  !is.null(progress.bar) && progress.bar != "none"
}
