"""The numbers that decide how samplers are chosen and tuned. None of them can change the posterior that is sampled.

Costs are in counted processor cycles, of which there are about 3e9 a second. `benchmarks/efficiency.py` measures what a
change here does.
"""

# The contest between plans.
FIRST_WINDOW = 20  # iterations that settle a plan and show its cost, before it is scored
TRIAL = 200  # iterations on which a kernel is scored
SHORT_TRIAL, TRIAL_SHARE = 60, 0.25  # costly trials are cut to this share of a whole run, down to so many iterations
CHEAP_WINDOW = 6e6  # cycles; a window that would cost less is repeated, to score it better
LEAST_ALLOWANCE = 1e8  # cycles that any plan may spend on its turn, since nobody notices so few
TRAILING_SHARE = 0.1  # of the leader's run, for which a plan may tune however far behind; every chain pays it
HEALTHY_WARM_UP = 2e4  # evaluations of the density; a first plan that needs more lets its rivals try
COMPILING = 3e8  # cycles that it takes to compile a plan and try it, however small the model
WELL_MIXED = 0.2  # effective draws an iteration; a plan with fewer may have worse trouble than its score shows
TELLING_DRAWS = 10  # effective draws in a window; even a chain that only drifts seems to give a few
MARGIN = 1.3  # a plan is compiled only if at its best it would be this much better than the leader

# The length of an automatic warm-up, in iterations. It grows in steps until the contest is over.
LEAST_WARM_UP, WARM_UP_STEP, MOST_WARM_UP = 1000, 250, 20_000
NOTICEABLE = 1e9  # cycles a chain, beyond which no iteration is run merely to make up a round number

# Hamiltonian Monte Carlo.
METRIC_WINDOWS = (8, 12, 20, 30, 50, 80, 160)  # iterations of NUTS, each ending in a new metric
NEAR_NORMAL_WINDOWS = (8, 12)  # in their place, if they are costly and the curvature already tells all
NEAR_NORMAL_MISFIT = 0.5  # the squared distance of the whitened gradient from a standard normal's; a flat side gives 1
NEAR_NORMAL_EFFICIENCY = 0.5  # effective draws an iteration that trajectories then give, at least
TARGET_ACCEPTANCE = 0.82
POOR_STEP = 0.1  # a shorter step means that the metric was fitted too early, so its window is repeated
MOST_RETRIES = 8
NUTS_SHARE = 0.07  # of the moves of a quicker kernel, since NUTS gets out of tails where those stick
TRAJECTORY_LENGTH = 1.5  # in standard deviations of the widest marginal: about a quarter of an orbit
MOST_DENSE = 160  # coordinates with a dense metric

# Individuals that move side by side. A turn is the sum of a trajectory's half kicks: 0.8 is a quarter of an orbit.
FEWEST_PIECES, LARGEST_PIECE, MOST_ABOVE_PIECES = 30, 24, 60  # individuals; coordinates of one; and those they share
PIECE_WINDOWS = (8, 12, 30, 60, 120, 120)  # iterations, each but the last ending in a new metric
PIECE_ACCEPTANCE = 0.8  # high, because a rejection turns the momentum back
PERSISTENCE = 0.8  # the share of its momentum that a move keeps
USUAL_TURN, LONGEST_TURN = 0.5, 1.1
ENOUGH_GRADIENTS = 600  # for an effective draw as a window scores it; merely tuning a joint update costs about as much

# Independent proposals.
MOST_PROPOSED = 24  # coordinates in which one t distribution is ever accepted often
WIDE_SHARE, MOST_WIDE = 0.2, 6  # of the moves, that add a Cauchy proposal; coordinates in which one finds a skirt
PROPOSAL_REACH = 30.0  # sds; far beyond, a user's own formula may be mere rounding, and so a trap
MOST_COLLAPSED = 6  # coordinates above a normal block, to which a mixture can be fitted from a few hundred draws
MIXTURE_WINDOWS = (40, 100, 240, 400)  # iterations, each ending in a new mixture

# Moves of an indicator, an index or a threshold with its coefficients.
MOST_SWITCHED = 6  # switches of a coefficient; and coefficients in a move that is made at every sweep
MOST_CORRELATED = 25  # coefficients whose Hessian is whole, which takes a density for each pair; more get its diagonal
MOST_SWITCHES = 2000  # switches, or partners of one; beyond this they are latent states and not choices of model

# The search for modes, and tempering.
REPLICAS = 16
SEARCH_CYCLES, MOST_STARTS = 1e8, 48
LEAST_MODE_WEIGHT = 1e-3  # of the heaviest mode's mass
JUMP_SHARE = 0.25  # of the iterations, in which a jump between modes is proposed

# Latent fields.
SMALLEST_FIELD = 10  # elements; the joint update's dense metric serves fewer
MANY_GROUPS = 2000  # independent effects, from which tuning a metric costs more than a whole run as a field
MOST_SCALES = 14  # coordinates that move together with a field, since a proposal's t distribution has room for no more
MOST_FACTORISING = 300  # multiplications in a factorisation, for each cycle of the density
ENOUGH_PROPOSALS = 250  # for an effective draw; no other plan has been seen to gain much on a field that mixes so well
SCALE_WINDOWS = (30, 60, 120, 240, 400)  # iterations, each ending in new centres and new proposals
DRAWS_A_SCALE = 90  # tuning ends with so many for each, since better proposals would not repay a further window
FIELD_ACCEPTANCE = 0.85  # of trajectories; it is high because one more kick cuts their error severalfold
SLICE_SHARE = 0.6  # of a field's scales, that get a slice move in an iteration if no independent proposal is accepted

# Dense normal fields.
UNRIVALLED_FIELD = 40  # elements, from which a gradient through the matrix costs too much to be worth a trial
MOST_ABOVE_FIELD = 10  # coordinates that are proposed together, each time with new factorisations
FIELD_WINDOWS = (20, 20, 20, 30, 30, 30, 30, 40, 40, 40)  # iterations, each ending in a new expansion and surrogate
