import signal

# A shell makes its background jobs ignore SIGINT, and the tests of Ctrl-C would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
