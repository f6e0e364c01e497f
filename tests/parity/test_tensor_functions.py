"""The functions that are not elementwise, in the spellings and dtypes that op_db does not try."""

import numpy as np
import pytest
import torch

import tinytorch
from tests.parity.compare import REFUSALS, compare, normal

pytestmark = pytest.mark.filterwarnings("ignore")

# x is (2, 3, 4), m is (3, 4), and i is (3, 4) with positions from 0 to 2
CALLS = """
torch.einsum('bhd,hd->bh', x, m)
torch.einsum('b i d, b j d -> b i j', x, x)
torch.einsum('...ij,kj', [x, m])
torch.einsum('bij,kj,kl,bil->b', x, m, m, x)
torch.einsum('bii,i->bi', x[..., :3], m[:, 0])
torch.einsum('...d,...d->...', x[:, None], x[:, :1])
torch.einsum('Ba,ab->', m, m.T)
torch.einsum('i,j->ij', m[0], m[:, 0])
torch.einsum('...j->j', x)
torch.einsum('ij,jk', m[:, :1], m)
torch.tensordot(x, m, dims=([2, 1], [1, 0]))
torch.tensordot(a=x, b=m, dims=0)
torch.zeros_like(m).scatter_(0, i[:1], m[:1])
torch.zeros_like(m).scatter_(dim=-1, index=i[:, :1], value=1)
m.scatter(1, i.argsort(1), x[0])
(m * 1).scatter_add_(0, i, x[1])
(m * 1).scatter_reduce_(0, i, x[1], reduce='amax', include_self=False)
m.scatter_reduce(1, i, x[1], 'mean')
m.scatter_reduce(1, i, x[1] * (m > -1), 'prod')
(x * 1).index_add_(1, i[:, 0], x)
(x * 1)[0].index_copy_(0, i[:, 0].argsort(), m)
(x * 1).index_fill_(-1, i[0], 0)
m.index_put((i[0], i[1]), m[0], accumulate=True)
torch.masked_select(x, i > 0)
x.masked_scatter(i > 0, x.flip(0))
torch.take_along_dim(x, i[None], dim=1)
torch.nn.functional.one_hot(i, num_classes=5) * m[..., None]
m[torch.where(i > 0)]
m[(i == 1).nonzero(as_tuple=True)]
torch.nonzero(m > 99)
torch.roll(x, shifts=(-1, 5), dims=(1, 2))
torch.rot90(x, -1, [1, 2])
torch.meshgrid([m[0], m[:, 0], x[:, 0, 0]], indexing='xy')
x.prod(axis=-1, keepdims=True)
torch.median(x, dim=1).values
x.median()
torch.quantile(x, torch.tensor([0.1, 0.5], dtype=x.dtype), dim=1, keepdim=True)
torch.kthvalue(x, 2).values
torch.mode(i, 0).values
i.unique(return_inverse=True, return_counts=True)
torch.unique(i % 2, dim=1, return_counts=True)
torch.unique(i > 0)
torch.bincount(i.flatten(), weights=m.detach().flatten(), minlength=5)
torch.histc(x.detach(), bins=4, min=-1, max=1)
torch.bucketize(x.detach(), torch.tensor([-1.0, 0.0, 1.0]))
torch.searchsorted(m.detach().abs().cumsum(1), x[0].detach(), side='right')
torch.isin(i, torch.tensor([0, 2]))
x.cummax(-1)
torch.diff(x, dim=1, prepend=x[:, :1])
torch.std_mean(x, dim=(1, 2), unbiased=False, keepdim=True)
x.masked_fill(i == 0, float('nan')).nansum(axis=0)
torch.diag(m[0], -1)
x.diagonal(dim1=-2, dim2=-1)
(x * 1).diagonal(1, 1, 2).mul_(2)._base
(m * 1).fill_diagonal_(-9)
m[tuple(torch.triu_indices(3, 4, offset=1))]
x.unfold(1, 2, 1).unfold(2, 2, 2)
(x * 1).unfold(2, 2, 2).mul_(3)._base
(x * 1).narrow(-1, -3, 2).zero_()._base
torch.moveaxis(x, (0, 1), (-1, 0))
x.tile(2, 1)
torch.tensor_split(x, 3, dim=-1)
torch.concatenate([m, m], axis=1)
torch.split(tensor=x, split_size_or_sections=[1, 2], dim=1)
torch.repeat_interleave(input=m, repeats=i[:, 0], dim=0)
torch.topk(x, k=2, dim=-1, largest=True, sorted=True).values
torch.sort(i, stable=True, descending=True)
torch.addmm(m[:, 0], m, m.T, beta=2, alpha=3)
torch.baddbmm(m.new_full((1, 3, 3), float('nan')), x, x.mT, beta=0)
torch.kron(m, m[0])
torch.linalg.cross(m.T, x.mT[0])
torch.cdist(x, m[None])
torch.cdist(x.reshape(12, 2).repeat(3, 1), m.reshape(6, 2))
torch.cov(m)
torch.norm(x, p='fro', dim=(1, 2))
x.norm(0.5, dim=-1)
torch.linalg.norm(x)
torch.linalg.norm(m, 1)
torch.linalg.norm(x, axis=-1, keepdims=True)
torch.linalg.norm(x, float('inf'), dim=(2, 0), keepdim=True)
torch.linalg.vector_norm(x, ord=3, dim=(0, 2))
torch.linalg.norm(m.detach(), 2)
torch.svd(m.detach())[1]
[part.abs() for part in torch.linalg.svd(x.detach(), full_matrices=False)]
torch.permute(torch.reshape(x, shape=(1, 6, 1, 4)).squeeze(0, 2), dims=(1, 0))
i.byte().all(1)
torch.inverse(m @ m.T)
torch.linalg.solve(x @ x.mT, x[..., 0])
""".strip().splitlines()

MISTAKES = """
torch.einsum('ij,jk', m, m)
torch.einsum('ij', x)
torch.einsum('ijkl...', x)
torch.einsum('ii', m)
torch.einsum('ij->ik', m)
torch.einsum('ij->ii', m)
torch.einsum('ij,jk', m)
torch.einsum('i2', m)
m.scatter(0, i + 1, m)
m.scatter(0, i - 1, m)
m.scatter(0, i, m[:2])
m.scatter(0, i, i)
m.scatter_reduce(0, i, m, 'median')
m.index_add(0, i[0], m)
m.masked_select(i)
m.masked_scatter(i > -1, m[0])
m.take(i + 11)
torch.nn.functional.one_hot(i, 2)
torch.nn.functional.one_hot(i - 1)
m.narrow(0, 2, 2)
m.select(0, 3)
m.unfold(0, 4, 1)
m.roll((1, 1), 0)
m.movedim((0, 0), (0, 1))
m.kthvalue(5)
m.quantile(50)
m[:0].median(0)
m[0].bincount()
(i[0] - 5).bincount()
m.diagonal(0, 1, -1)
x.addmm(m, m.T)
torch.cdist(m, m.T)
torch.cross(m[0], m[1])
torch.linalg.inv(m)
torch.linalg.inv(m.new_zeros(2, 2))
torch.linalg.norm(x, 2)
""".strip().splitlines()

ARRAYS = normal(2, 3, 4), normal(3, 4), np.array([[0, 2, 1, 0], [2, 2, 0, 1], [1, 0, 0, 1]])


def as_function(source):
    return lambda lib, x, m, i: eval(source, {"torch": lib, "x": x, "m": m, "i": i})


@pytest.mark.parametrize("source", CALLS)
def test_a_call_agrees_with_pytorch(source):
    compare(as_function(source), *ARRAYS, derivatives=1 if "cdist" in source else 2)


@pytest.mark.parametrize("source", MISTAKES)
def test_a_mistake_is_refused(source):
    for lib in (torch, tinytorch):
        with pytest.raises(REFUSALS):
            as_function(source)(lib, *map(lib.tensor, ARRAYS))
