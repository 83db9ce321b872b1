# Installs jagslite, and the Python package behind it in an environment of its own: Rscript r/install.R

here <- dirname(normalizePath(gsub("~+~", " ", sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)),
                                   fixed = TRUE)))

# Rscript cannot offer to make a personal library, as R does.
if (file.access(.libPaths()[1], 2) != 0) {
  dir.create(personal <- strsplit(Sys.getenv("R_LIBS_USER"), .Platform$path.sep)[[1]][1], FALSE, recursive = TRUE)
  .libPaths(personal)
}
lacking <- Filter(function(name) !requireNamespace(name, quietly = TRUE), c("coda", "reticulate"))
if (length(lacking)) {
  if (identical(unname(getOption("repos")["CRAN"]), "@CRAN@")) chooseCRANmirror(ind = 1)
  install.packages(lacking)
}

# R puts the system's libraries first, and a Python from pyenv or conda would then load another Python's.
Sys.unsetenv("LD_LIBRARY_PATH")
run <- function(program, ...) {
  if (system2(program, shQuote(c(...))) != 0) stop("This failed: ", paste(program, ...), call. = FALSE)
}
environment <- file.path(path.expand(reticulate::virtualenv_root()), "r-jagslite")
run(Sys.getenv("PYTHON", if (.Platform$OS.type == "windows") "python" else "python3"), "-m", "venv", environment)
run(reticulate::virtualenv_python(environment), "-m", "pip", "install", "--quiet", dirname(here))
run(file.path(R.home("bin"), "R"), "CMD", "INSTALL", paste0("--library=", .libPaths()[1]), here)
