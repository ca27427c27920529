import numpy as np
import pytest
import torch
import torch.nn.functional as F

from regard.export.graphs.int8 import Int8Lowering
from regard.export.graphs.lowering import Hints
from regard.export.graphs.tracing import Input, trace
from regard.export.graphs.writing import write_graphs
from regard.models import ops
from regard.runtime.devices.device import Device
from regard.runtime.devices.graph_files import GraphFiles
from regard.runtime.devices.runner import Runner
from regard.runtime.devices.sessions import Sessions


@pytest.fixture
def in_int8(tmp_path):
    def run(function, x):
        shape = Input("float", ("rows", *x.shape[1:]))
        traced = trace(lambda inputs: {"y": function(inputs["x"])}, {"x": shape})
        write_graphs({"only": traced}, Hints(), Int8Lowering, tmp_path / "int8")
        runner = Runner(Sessions(GraphFiles.unchecked(tmp_path, "int8"), Device("cpu", "test", 1)))
        return runner.run_eager("only", {"x": x.numpy()})["y"]

    torch.manual_seed(0)
    return run


@pytest.mark.parametrize("count", [1, 2, 97, 128, 32128, 58101])
def test_the_best_index_is_the_first_largest_score(count, in_int8):
    scores = torch.randint(count // 3 + 1, (20, count)).float()  # with ties
    found = in_int8(lambda x: ops.best_index(x, count), scores)
    assert found.tolist() == scores.numpy().argmax(1).tolist()


@pytest.mark.parametrize("before", [F.relu, F.gelu, lambda x: x * 2.0])
def test_each_row_of_a_product_is_near_its_own_value_whatever_the_others_sizes(before, in_int8):
    weight, bias = torch.randn(40, 64), torch.randn(40)
    x = torch.randn(5, 3, 64) * torch.tensor([0, 0.5, 2, 30, 1e4]).view(-1, 1, 1)

    def layer(x):
        return F.linear(before(x), weight, bias)

    errors = np.linalg.norm(in_int8(layer, x) - layer(x).numpy(), axis=-1)
    assert (errors <= 0.04 * (layer(x) - bias).norm(dim=-1).numpy()).all()


def test_products_that_are_joined_keep_their_own_biases(in_int8):
    weights, bias, x = torch.randn(2, 16, 32), 20 * torch.randn(16), torch.randn(2, 3, 32)
    first, second = weights

    def both(x):
        return torch.cat([F.linear(x, first, None), F.linear(x, second, bias)], 2)

    np.testing.assert_allclose(in_int8(both, x), both(x), atol=0.4)
