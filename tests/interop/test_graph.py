"""The graph of `dump --html`: what it holds, and how it behaves in Chromium."""

import json
import re
from collections import Counter

import numpy as np
import pytest
import torch

import growth
from browser import evaluate
from exporting import Function, converted, follow
from handmade import write_methods
from harness import (
    DIGITS,
    ROOT,
    attempt,
    convert,
    corpus,
    normal,
    parse_model,
    pteron,
    refusal,
    report,
)
from stock_models import write
from test_stock_state import counter

SAMPLES = ROOT / "tests/data/samples"
HOSTILE = [
    "</script><script>document.title='run'</script>",
    "<img src=x onerror=\"document.title='run'\"><!--",
    "__proto__",
    "\"'`${document.title='run'}\\ \u2028\u202e &amp; REPORT_AS_JSON",
    "long" * 5000,
]
# For the scripts below: the first graph's parts, and what a user does with them.
PRELUDE = """
    const all = selector => [...document.querySelectorAll(`.graph ${selector}`)];
    const texts = selector => all(selector).map(element => element.textContent);
    const [view] = all('.view'), [field] = all('input');
    const search = text => { field.value = text; field.dispatchEvent(new Event('input')); };
    const enter = () => field.dispatchEvent(new KeyboardEvent('keydown', {key: 'Enter'}));
    const press = text => all('button').find(each => each.textContent.startsWith(text)).click();
    const inSight = element => {
        const box = element.getBoundingClientRect(), frame = view.getBoundingClientRect();
        return box.top >= frame.top && box.bottom <= frame.bottom &&
               box.left >= frame.left && box.right <= frame.right;
    };
"""
# Counts what would make a drawing wrong, in each graph of the page.
FAULTS = """
    const faults = report.methods.filter(method => !method.is_metadata).map(({graph}) => {
        const nodes = new GraphNodes(graph), isOpen = at => graph.nodes[at].kind === 'group';
        const {shapes, lines} = layOut(nodes, isOpen, at => nodes.size(at));
        const shapeOf = new Map(shapes.map(shape => [shape.node, shape]));
        const holds = (a, x, y) => x > a.x - .01 && x < a.x + a.w + .01 &&
                                   y > a.y - .01 && y < a.y + a.h + .01;
        const solid = shapes.filter(shape => !shape.isOpen).sort((a, b) => a.y - b.y);
        let count = graph.nodes.filter((node, at) => !shapeOf.has(at)).length;
        solid.forEach((a, at) => {
            for (let b; (b = solid[++at]) && b.y < a.y + a.h;)
                count += b.x < a.x + a.w && a.x < b.x + b.w;
        });
        const ends = graph.values.map(() => []), starts = graph.values.map(() => []);
        for (const line of lines) {
            count += !(line.y1 <= line.bend && line.bend < line.y2);
            ends[line.value].push(line);
        }
        for (const shape of shapes) starts[shape.tag]?.push(shape);
        const leads = (value, line) => !!line && (
            [shapeOf.get(graph.values[value].maker), ...starts[value]]
                .some(start => holds(start, line.x1, line.y1)) ||
            leads(value, ends[value].find(
                each => Math.abs(each.x2 - line.x1) + Math.abs(each.y2 - line.y1) < .01)));
        graph.nodes.forEach(({parent, inputs}, at) => {
            const own = shapeOf.get(at), frame = shapeOf.get(parent);
            count += !!frame && !(holds(frame, own.x, own.y) &&
                                  holds(frame, own.x + own.w, own.y + own.h));
            for (const {value} of inputs.filter(each => graph.values[each.value].maker >= 0))
                count += !leads(value, ends[value].find(line => holds(own, line.x2, line.y2)));
        });
        return count;
    });
"""


def page_of(program, folder, *flags):
    pteron("dump", program, "--html", folder / "page.html", *flags)
    return folder / "page.html"


def profiled(program, folder, *flags):
    path = folder / "profile.json"
    path.write_text(pteron("bench", program, "--profile", "--json", "--runs=1", *flags))
    return path


def graphs_of(page):
    text = re.search(r'type="application/json">(.*?)</script>', page.read_text(), re.DOTALL)[1]
    return {method["name"]: method["graph"] for method in json.loads(text)["methods"]}


def edges_of(graph):
    """Each as the operators of its two ends, after those of the groups around them."""

    def path(index):
        node = graph["nodes"][index]
        return (path(node["parent"]) + "/" if node["parent"] >= 0 else "") + node["op"]

    makers = [value["maker"] for value in graph["values"]]
    return {
        (path(makers[each["value"]]), path(index))
        for index, node in enumerate(graph["nodes"])
        for each in node["inputs"]
        if makers[each["value"]] >= 0
    }


def test_a_native_method_shows_operators_shapes_formats_and_state(tmp_path):
    model = parse_model(
        """g (float[n, 64] x, float[p, 32] past) => (float[?, 32] y, float[?, 32] present) {
            h = MatMul(x, w) r = Relu(h) present = Concat<axis=0>(past, r) y = Neg(present) }""",
        w=normal(64, 32),
    )
    program = convert(model, tmp_path, "--state=present=past", "--quantize=fp16")
    shown = evaluate(
        page_of(program, tmp_path),
        PRELUDE
        + """const boxes = all('.node').map(node => [...node.children].map(line => line.innerText));
        all('.node.products')[0].click();
        return [boxes, all('.panel')[0].innerText];""",
    )
    boxes = {lines[0].split()[0]: lines for lines in shown[0]}
    assert boxes["input"][1:] == ["x", "float32[n, 64]"]
    assert boxes["linearrelu"][2:] == ["float16-panels16 [32, 64]", "float32[n, 32]"]
    assert boxes["statecache"][1:] == ["past", "float32[p, 32]"]
    assert boxes["new"][1] == "past"
    assert any("in place" in lines[0] for lines in shown[0])
    assert "pteron::linear" in shown[1] and "w, float16-panels16, 4.0 KiB" in shown[1]


def test_branches_and_loops_of_a_plan_are_groups(tmp_path):
    page = page_of(SAMPLES / "varied.pte", tmp_path)
    assert edges_of(graphs_of(page)["forward"]) >= {
        ("input", "if/then/pteron::activation"),
        ("input", "if/else/aten::neg.out"),
        ("if/else/aten::neg.out", "if/else/result"),
        ("loop/carried", "loop/aten::add.out"),
        ("loop/aten::add.out", "loop/carries"),
    }
    assert evaluate(page, FAULTS + "return faults") == [0]


def test_the_jumps_of_a_stock_method_become_branches_and_loops(tmp_path):
    def function(x):
        chosen = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), [x])
        return torch._higher_order_ops.map(lambda row: row.exp(), chosen).neg(), x.abs().view(
            -1
        ).tan()

    program = write(tmp_path / "flow.pte", (Function(function), (torch.ones(3, 2),), None))
    page = page_of(program, tmp_path, "--profile", profiled(program, tmp_path))
    graph = graphs_of(page)["forward"]
    assert edges_of(graph) >= {
        ("aten::gt.Scalar_out", "if"),
        ("input", "if/then/aten::sin.out"),
        ("input", "if/else/aten::cos.out"),
        ("if", "loop/aten::select_copy.int_out"),
        ("loop/aten::exp.out", "loop/executorch_prim::et_copy_index.tensor"),
        ("loop/executorch_prim::et_copy_index.tensor", "aten::neg.out"),
        ("aten::abs.out", "view"),
        ("view", "aten::tan.out"),
    }
    timed = {node["op"] for node in graph["nodes"] if "ms" in node}
    assert len(timed & {"aten::sin.out", "aten::cos.out"}) == 1
    assert evaluate(page, FAULTS + "return faults") == [0]


def test_a_loop_that_is_written_for_stock_holds_its_body_and_no_jump(tmp_path):
    model = parse_model(
        """g (float[4] x, int64 n) => (float[4] y) { y = Loop(n, "", x) <body =
            b (int64 i, bool go, float[4] old) => (bool more, float[4] new) {
                more = Identity(go) new = Exp(old) }> }"""
    )
    graph = graphs_of(page_of(convert(model, tmp_path, "--backend=portable"), tmp_path))["forward"]
    assert any(re.fullmatch("loop/.*aten::exp.out", end) for _, end in edges_of(graph))
    assert not any("unless" in node["op"] for node in graph["nodes"])


def test_a_delegate_opens_and_closes_and_a_search_looks_inside(tmp_path):
    flags = ["--backend=xnnpack", "--dim=batch=1", "--quantize=int8"]
    page = page_of(convert(DIGITS / "digits.onnx", tmp_path, *flags), tmp_path)
    assert ("XnnpackBackend/XNNSoftmax", "output") in edges_of(graphs_of(page)["forward"])
    faults, before, closed, found = evaluate(
        page,
        PRELUDE
        + FAULTS
        + """const before = texts('.node b');
        all('.toggle')[0].click();
        const closed = texts('.node b');
        search('fullyconnected QCINT8');
        enter();
        const found = [texts('.selected .weight'), all('.selected').map(inSight)];
        return [faults, before, closed, found];""",
    )
    assert faults == [0]
    assert any(title.startswith("XNN") for title in before)
    assert "XnnpackBackenddelegate 0" in closed
    assert not any(title.startswith("XNN") for title in closed)
    assert found == [["qcint8[10, 512]", "float32[10]"], [True]]


def test_the_graph_of_each_file_in_the_corpus_has_its_operators_and_no_loose_end(tmp_path):
    programs = sorted(corpus("pte").glob("*.pte"))
    assert programs
    for program in programs:
        graphs = graphs_of(page_of(program, tmp_path))
        for method in report("dump", program)["methods"]:
            inside = [op for each in method["delegates"] for op in each.get("operators", [])]
            listed = Counter()
            for op in method["operators"] + inside:
                listed[op["name"]] += op["count"]
            graph = graphs[method["name"]]
            drawn = Counter(node["op"] for node in graph["nodes"] if node["op"] in listed)
            assert drawn == +listed, program
            loose = [each for each in graph["values"] if each["maker"] < 0 and "size" not in each]
            assert [each for each in loose if "[0]" not in each["type"]] == [], program


def test_dump_lists_and_draws_the_states_of_a_stock_program(tmp_path):
    methods = [counter("a", arena=2), counter("b", arena=2), counter("c", label="own", first=1.0)]
    program = write_methods(tmp_path / "three.pte", *methods)
    for method, name in zip(
        report("dump", program)["methods"], ["shared_0", "shared_0", "own"], strict=True
    ):
        assert [(each["name"], each["type"]) for each in method["states"]] == [(name, "float32[4]")]
        assert follow(program, [f"--method={method['name']}", "--list"])[1] == [name]
    assert re.search(r"state +own: float32\[4\]", pteron("dump", program))
    assert edges_of(graphs_of(page_of(program, tmp_path))["c"]) >= {
        ("state", "aten::add.out"),
        ("aten::copy_", "new state"),
    }


@pytest.mark.parametrize("backend", ["native", "portable", "xnnpack"])
def test_each_step_of_a_profile_lands_on_its_node(backend, tmp_path):
    # Two delegates, each of which starts with the same node.
    model = parse_model(
        "g (float[2, 8] x) => (float[2, 8] y) { a = Exp(x) b = Atan(a) c = Exp(b) y = Tanh(c) }"
    )
    program = convert(model, tmp_path, "--backend", backend, "--no-optimize")
    profile = profiled(program, tmp_path)
    measured = json.loads(profile.read_text())
    for index, step in enumerate(measured["profile"]):
        step["ms"] = 2.0**index
    profile.write_text(json.dumps(measured))
    nodes = graphs_of(page_of(program, tmp_path, "--profile", profile))["forward"]["nodes"]
    timed = [(node["op"].lower() + node["remark"], node["ms"]) for node in nodes if "ms" in node]
    assert [ms for _, ms in timed] == [1, 2, 4, 8]
    assert all(
        name in op for name, (op, _) in zip(["exp", "atan", "exp", "tanh"], timed, strict=True)
    )


def test_times_go_to_the_method_that_was_run_and_the_slowest_is_listed_first(tmp_path):
    program = converted(write_methods(tmp_path / "two.pte", counter("a"), counter("b")))
    graphs = graphs_of(
        page_of(program, tmp_path, "--profile", profiled(program, tmp_path, "--method=b"))
    )
    assert [any("ms" in node for node in graphs[name]["nodes"]) for name in "ab"] == [False, True]

    program = convert(DIGITS / "digits.onnx", tmp_path)
    profile = profiled(program, tmp_path)
    measured = json.loads(profile.read_text())
    for step in measured["profile"]:
        step["ms"] = (
            30 if step["operator"] == "pteron::linear" else 10 / (len(measured["profile"]) - 1)
        )
    profile.write_text(json.dumps(measured))
    first, selected, status = evaluate(
        page_of(program, tmp_path, "--profile", profile),
        PRELUDE
        + """const [first] = texts('.entry');
        all('.entry')[0].click();
        return [first, texts('.selected .head'), texts('.status')[0]];""",
    )
    assert first.startswith("linear30.0 ms, 75.0%")
    assert selected == ["linear30.0 ms"]
    assert status.endswith("operators, 40.0 ms")


def test_a_wrong_profile_is_refused_and_no_page_is_written(tmp_path):
    program, page = convert(DIGITS / "digits.onnx", tmp_path), tmp_path / "page.html"
    profile = profiled(SAMPLES / "native.pte", tmp_path)
    step = {"operator": "a", "node": "b", "result": ""}
    for text, cause in [
        (profile.read_text(), "not a profile of method 'forward' of .*model.pte: it has no "),
        (pteron("bench", program, "--json", "--runs=1"), "no list 'profile'.*--profile --json"),
        ("[" * 100000, "not JSON"),
        ('{"method": "other", "profile": []}', "method 'other', which .* does not have"),
        ('{"profile": [3]}', "step 0: 'operator' must be a string"),
        (json.dumps({"profile": [step | {"ms": -1}]}), "step 0: 'ms' must be a number"),
    ]:
        profile.write_text(text)
        message = refusal("dump", program, "--html", page, "--profile", profile)
        assert re.search(f"profile.json: .*{cause}", message)
    assert not page.exists()
    assert "replace the profile" in refusal(
        "dump", program, "--html", profile, "--profile", profile
    )
    assert "requires --html" in attempt("dump", program, "--profile", profile).stderr


def test_hostile_names_stay_text_wherever_they_are_shown(tmp_path):
    model = parse_model("g (float[n, 4] x) => (float[n, 4] y) { y = MatMul(x, w) }", w=normal(4, 4))
    graph, [source, weight, node, size, result] = model.graph, HOSTILE
    graph.input[0].name = graph.node[0].input[0] = source
    graph.initializer[0].name = graph.node[0].input[1] = weight
    graph.output[0].name = graph.node[0].output[0] = result
    graph.node[0].name = node
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = size
    program = convert(model, tmp_path)
    queries = json.dumps([source, weight, node, result]).replace("<", r"\u003c")
    seen, tags, title, widths = evaluate(
        page_of(program, tmp_path, "--profile", profiled(program, tmp_path)),
        PRELUDE
        + f"""let seen = texts('.body')[0];
        const tags = new Set();
        for (const name of {queries}) {{
            search(name);
            enter();
            if (!all('.selected').length) throw new Error(`not found: ${{name}}`);
            seen += texts('.body')[0];
            all('*').forEach(element => tags.add(element.localName));
        }}
        return [seen, [...tags], document.title, all('.node').map(node => node.offsetWidth)];""",
    )
    assert all(name in seen for name in [source, weight, node, result])
    assert "${document.title='run'}" in seen
    assert not {"script", "img"} & set(tags)
    assert title == str(program)
    assert set(widths) == {250}


def masked_layers(nodes):
    block = """a{i} = MatMul(x{i}, w) b{i} = Tanh(a{i}) c{i} = Mul(b{i}, mask) d{i} = Atan(c{i})
        x{j} = Add(d{i}, x{i})"""
    return growth.chain(nodes // 5, block, inputs=", float[8] mask"), {"w": np.eye(8, dtype="f")}


@pytest.mark.parametrize(
    ("shape", "flags"),
    [
        (masked_layers, ["--no-optimize"]),
        (growth.many_live, []),
        (growth.many_ends, []),
        (growth.delegates, ["--backend=xnnpack", *growth.BOUNDED]),
    ],
    ids=["layers", "many live", "wide", "delegates"],
)
def test_five_thousand_nodes_are_laid_out_and_only_those_in_sight_are_drawn(shape, flags, tmp_path):
    page = page_of(
        convert(growth.save(shape(5000), tmp_path / "large.onnx"), tmp_path, *flags), tmp_path
    )
    nodes = [each for each in graphs_of(page)["forward"]["nodes"] if each["kind"] == "operator"]
    assert len(nodes) >= 5000
    faults, names, visible, drawn = evaluate(
        page,
        PRELUDE
        + FAULTS
        + f"""search({json.dumps(nodes[-1]["name"])});
        all('.entry').at(-1).click();
        return [faults, texts('.selected .name'), all('.selected').map(inSight),
                all('.node').length];""",
    )
    assert (faults, names, visible) == ([0], [nodes[-1]["name"]], [True])
    assert drawn < 100
