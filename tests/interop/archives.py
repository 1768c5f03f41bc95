"""Archives of torch.export, with PyTorch itself as the oracle."""

import copy
import json
import zipfile

import torch
from torch.utils._pytree import tree_leaves

import stock
from exporting import Function, follow, to_numpy
from harness import assert_match, convert

FORMS = ["plain", "decomposed"]
BACKENDS = ["native", "portable", "xnnpack"]


def as_module(model):
    return model if isinstance(model, torch.nn.Module) else Function(model)


def write(program, folder, form="plain", name="model"):
    torch.export.save(
        program.run_decompositions() if form == "decomposed" else program,
        path := folder / f"{name}.pt2",
    )
    return path


def save(model, example, folder, shapes=None, form="plain", name="model"):
    """Takes a module or a function."""
    if shapes and not isinstance(model, torch.nn.Module):
        shapes = (tuple(shapes),)
    example = copy.deepcopy(tuple(example))
    return write(
        torch.export.export(as_module(model), example, dynamic_shapes=shapes), folder, form, name
    )


def results_of(model, calls):
    """Of calls in turn, on a copy, so that the model's state stays as it is."""
    model = copy.deepcopy(as_module(model))
    with torch.no_grad():
        return [
            to_numpy([each for each in tree_leaves(model(*inputs)) if each is not None])
            for inputs in copy.deepcopy(calls)
        ]


def assert_runs(program, calls, expected, backend="native", compare=assert_match):
    """On Pteron, and if the file is for it, on stock ExecuTorch too."""
    calls = [to_numpy(inputs) for inputs in calls]
    runs = [follow(program, calls)[0]]
    if backend != "native":
        runs.append(stock.run_calls(program, calls))
    for results in runs:
        for ours, theirs in zip(results, expected, strict=True):
            assert not isinstance(ours, str), ours
            compare(ours, theirs)


def check(model, calls, folder, shapes=None, form="plain", backend="native", compare=assert_match):
    """Exports with the first call, and holds all of them to PyTorch. Gives the program."""
    expected = results_of(model, calls)
    program = convert(save(model, calls[0], folder, shapes, form), folder, f"--backend={backend}")
    assert_runs(program, calls, expected, backend, compare)
    return program


class Members(dict):
    """An archive's members, without the folder that holds them, and with the JSON parsed."""

    def __init__(self, path):
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                data = archive.read(name)
                self[name.split("/", 1)[1]] = json.loads(data) if name.endswith(".json") else data

    @property
    def program(self):
        return self["models/model.json"]

    @property
    def graph(self):
        return self.program["graph_module"]["graph"]

    @property
    def weights(self):
        return self["data/weights/model_weights_config.json"]["config"]

    def write(self, path, compression=zipfile.ZIP_STORED, folder="model/"):
        with zipfile.ZipFile(path, "w", compression) as archive:
            for name, data in self.items():
                archive.writestr(
                    folder + name, data if isinstance(data, bytes) else json.dumps(data)
                )
        return path
