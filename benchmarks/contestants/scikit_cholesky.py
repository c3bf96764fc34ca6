from functools import partial

import scikit_default

probes = partial(scikit_default.probes, solver="newton-cholesky")
