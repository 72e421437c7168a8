"""How the loops of the force field are compiled."""

import numba

compiled = numba.njit(cache=True, fastmath={"reassoc", "contract", "arcp", "nsz"}, error_model="numpy")
