"""What `scipy.sparse` lacks. Each function takes SciPy's matrices, and works under any operator."""

from wengert.library.sparse.cholesky import cholesky, logdet
from wengert.library.sparse.sampling import sampled_matmul, softmax

__all__ = ["cholesky", "logdet", "sampled_matmul", "softmax"]
