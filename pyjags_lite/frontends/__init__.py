"""A `Model` as the users of JAGS's terminal, rjags, R2jags, jagsUI and pyjags expect to see it."""
