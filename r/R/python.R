# The one door to Python, where all the work is done.

session <- new.env()

# The Python that r/install.R set up, or else the one behind the pyjags-lite command.
installed_python <- function() {
  command <- normalizePath(Sys.which("pyjags-lite"), mustWork = FALSE)
  found <- c(reticulate::virtualenv_python("r-jagslite"), file.path(dirname(command), c("python", "python.exe")))
  utils::head(found[file.exists(found)], 1)
}

bridge <- function() {
  if (is.null(session$bridge)) {
    if (!reticulate::py_available() && !nzchar(Sys.getenv("RETICULATE_PYTHON"))) {
      for (python in installed_python()) reticulate::use_python(python, required = FALSE)
    }
    # reticulate warns of Poetry in any folder that has a pyproject.toml.
    session$bridge <- tryCatch(suppressWarnings(reticulate::import("pyjags_lite.frontends.r")), error = function(e) {
      stop("jagslite needs the Python package pyjags-lite. Run `Rscript r/install.R` in its repository, or set ",
           "RETICULATE_PYTHON to a Python that has it, and restart R.\n", conditionMessage(e), call. = FALSE)
    })
  }
  session$bridge
}

# Python sends an array as bytes, and an object that has attributes as the arguments of structure().
decoded <- function(x) {
  if (!is.list(x)) return(x)
  if (identical(names(x)[1], ".bytes")) return(`dim<-`(readBin(x$.bytes, "double", prod(x$dim)), x$dim))
  x <- lapply(x, decoded)
  if (identical(names(x)[1], ".Data")) do.call(structure, x) else x
}

# `kept` is the environment that holds a model: a pointer, and the bytes from which to build it again after readRDS().
# `finish` makes the result from Python's value, which after an early end is that of the draws so far.
ask <- function(name, arguments = list(), kept = NULL, progress = FALSE, finish = function(value, kept) value) {
  python <- bridge()
  sent <- if (!is.null(kept)) mget(if (reticulate::py_is_null_xptr(kept$live)) c("recipe", "chains") else "live", kept)
  reply <- python$call(name, arguments, sent, progress)
  if (!is.null(reply$kept)) kept <- list2env(reply$kept, kept, parent = emptyenv())
  value <- if (!is.null(reply$value)) finish(decoded(reply$value), kept)
  signal_all(reply, value)
  value
}

signal_all <- function(reply, value) {
  earlier <- options(warning.length = 8170) # the most that R allows
  on.exit(options(earlier))
  for (said in reply$warnings) {
    warning(warningCondition(said$message, class = paste0("jagslite_", said$kind, "_warning")))
  }
  if (is.null(reply$error) && is.null(reply$interrupted)) return()
  if (!is.null(value)) {
    session$partial <- value
    message("The draws so far are in partial.fit().")
  }
  if (!is.null(reply$error)) stop(errorCondition(reply$error, fit = value, class = "jagslite_error"))
  signalCondition(structure(list(message = "", fit = value), class = c("interrupt", "condition")))
  invokeRestart("abort")
}

partial.fit <- function() session$partial
