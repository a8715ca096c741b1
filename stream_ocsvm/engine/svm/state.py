"""One kernel machine: a weighted summary of the stream, and the dual that is solved on it."""

from stream_ocsvm.engine.runtime.structs import REAL, Array, Struct, array, integer, number

LAPLACIAN, RBF, LINEAR, POLY = range(4)
KERNELS = {"laplacian": LAPLACIAN, "rbf": RBF, "linear": LINEAR, "poly": POLY}


class Machine(Struct):
    features: int = integer()
    capacity: int = integer()
    gram_room: int = integer()  # the capacity, or 0 for a machine with ν = 1, whose α are its weights

    kernel: int = integer(saved=False)
    is_radial: int = integer(saved=False)  # the kernel depends on distance alone, and not on dot products
    is_ball: int = integer(saved=False)
    nu: float = number(saved=False)
    bound_per_weight: float = number(saved=False)
    degree: int = integer(saved=False)
    coef0: float = number(saved=False)
    budget: int = integer(saved=False)
    follows_drift: int = integer(saved=False)
    tol: float = number(saved=False)
    gamma: float = number()

    # The summary. It is empty during warm-up.
    size: int = integer()
    total_weight: float = number()
    cheapest_merge: float = number()  # a lower bound
    points: Array = array("f8", "features", "capacity")  # in the user's units
    placed: Array = array(REAL, "features", "capacity", saved=False)  # in the kernel's space, γ included
    weight: Array = array("f8", "capacity")
    strain: Array = array("f8", "capacity")  # weight × distance, of the records that joined it lately
    gap: Array = array(REAL, "capacity")  # a lower bound on the distance to the nearest other point

    # The dual, unnormalised: 0 ≤ alpha ≤ weight and Σ alpha = mass.
    mass: float = number()
    level: float = number()  # the gradient on the boundary, mass × ρ
    pivot: int = integer()  # a point that was a free support vector when last looked at
    alpha: Array = array("f8", "capacity")
    gradient: Array = array("f8", "gram_room")
    self_kernel: Array = array(REAL, "gram_room", saved=False)

    # The record at hand, and work space.
    values: Array = array("f8", "features", saved=False)
    query: Array = array(REAL, "features", saved=False)
    probe: Array = array(REAL, "features", saved=False)
    distance: Array = array(REAL, "capacity", saved=False)
    spare: Array = array(REAL, "capacity", saved=False)
    kernel_row: Array = array(REAL, "capacity", saved=False)

    gram: Array = array(REAL, "gram_room", "gram_room", saved=False)
