"""The names with which a TVM script builds, runs and exports a model."""

import json
import tarfile

import numpy as np
import pytest

import cgen as tvm
from cgen import relay
from cgen.contrib import download, graph_executor, utils
from cgen.micro.testing.utils import create_header_file, mlf_extract_workspace_size_bytes
from cgen.relay.backend import Executor, Runtime
from cgen.relay.op.contrib import cmsisnn
from cgen.target import Target
from tests.support.rewrites import assert_same_results, operators, parsed
from tests.support.tflite_builder import Tensor, single

WEIGHTS = np.arange(6, dtype="float32").reshape(2, 3)


def _dense():
    x, w = relay.var("x", shape=(1, 3)), relay.var("w", shape=(2, 3))
    return tvm.IRModule.from_expr(relay.Function([x, w], relay.nn.dense(x, w)))


def _built(target="llvm", **options):
    return relay.build(_dense(), target, params={"w": WEIGHTS}, **options)


@pytest.mark.parametrize("target", ["llvm", "c -mcpu=cortex-m4"])
def test_a_built_model_runs(target):
    model = graph_executor.GraphModule(_built(target)["default"](tvm.cpu()))
    assert model.get_input_info() == ({"x": (1, 3)}, {"x": "float32"})
    model.set_input("x", tvm.nd.array(np.float32([1, 0, 2])), w=WEIGHTS)
    model.run()
    assert model.get_output(0).numpy().tolist() == [[4, 13]]


def test_state_lasts_between_runs():
    x, total = relay.var("x", shape=(1,)), relay.var("total", shape=(1,))
    function = relay.Function([x, total], relay.Tuple([x + total, x + total]))
    function = function.with_attr("initial_state", [relay.const(np.float32([10]))])
    model = graph_executor.GraphModule(relay.build(function, "c"))
    model.run(x=[1])
    model.run(x=[2])
    assert model.get_output(0).numpy().tolist() == [13]


def test_the_older_spelling_runs():
    with Target("llvm"), relay.build_config(opt_level=3):
        graph, lib, params = _built(None)
    assert graph == lib.graph_json
    model = graph_executor.create(graph, lib, tvm.cpu())
    model.load_params(relay.save_param_dict(params))
    model.run(x=[[0, 1, 0]])
    assert model.get_output(0).numpy().tolist() == [[1, 4]]


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda model: model.set_input("w", WEIGHTS + 1), "compiled in"),
        (lambda model: model.set_input("y", 0), "no input 'y'"),
        (lambda model: model.set_input(0, np.zeros(4)), "shape"),
        (lambda model: model.get_output(1), "no output 1"),
    ],
)
def test_a_graph_module_refuses(misuse, cause):
    with pytest.raises(tvm.Error, match=cause):
        misuse(graph_executor.GraphModule(_built()))


@pytest.mark.parametrize(
    ("target", "core"),
    [
        ("llvm -mcpu=skylake", "generic"),
        ("c -keys=arm_cpu,cpu -mcpu=cortex-m0plus", "cortex-m0"),
        ("c -mcpu=cortex-m33+nodsp", "cortex-m3"),
        ("c -mcpu=cortex-m55 -mattr=+nomve", "cortex-m33"),
        ("c -march=rv32imc", "rv32imc"),
        ({"kind": "cmsis-nn", "mcpu": "cortex-m7"}, "cortex-m7"),
        ("stm32l4r5", "stm32l4r5"),
        (tvm.micro.testing.get_target("arduino", "rpipico"), "cortex-m0"),
    ],
)
def test_a_target_names_a_core(target, core):
    assert Target(target).cgen_target == core


def test_the_current_target_is_the_innermost():
    with Target("llvm"):
        with Target("c -mcpu=cortex-m4"):
            assert Target.current().kind.name == "c"
        assert Target.current().kind.name == "llvm"
    assert Target.current() is None


def test_a_microtvm_script_reaches_c():
    tensor = Tensor((1, 8), "int8", 0.5)
    data = single("RELU", [tensor], tensor.like()).to_bytes()
    name = relay.frontend.from_tflite(data)[0]["main"].params[0].name_hint
    module, params = relay.frontend.from_tflite(data, shape_dict={name: (8,)})
    built = relay.build(
        cmsisnn.partition_for_cmsisnn(module, params),
        tvm.micro.testing.get_target("zephyr", "nucleo_l4r5zi"),
        executor=Executor("aot", {"interface-api": "c"}),
        runtime=Runtime("crt"),
    )
    assert built.compiled.target == "cortex-m4" and built.compiled.inputs[0].shape == (1, 8)
    folder = utils.tempdir()
    path = tvm.micro.export_model_library_format(built, folder / "model.tar")
    assert mlf_extract_workspace_size_bytes(path) == built.compiled.arena_size
    with tarfile.open(path, "a") as archive:
        create_header_file("sample", np.int8([1, -2]), "samples", archive)
    with tarfile.open(path) as archive:
        texts = {each.name: archive.extractfile(each).read() for each in archive}
    assert texts["./codegen/host/src/default.c"].decode() == built.get_lib().get_source()
    assert b"tvmgen_default_run" in texts["./codegen/host/include/tvmgen_default.h"]
    assert b"int8_t sample[] = {1, -2};" in texts["samples/sample.h"]
    assert json.loads(texts["./metadata.json"])["modules"]["default"]["executors"] == ["aot"]

    template = tvm.micro.get_microtvm_template_projects("zephyr")
    tvm.micro.generate_project(template, built, folder / "a")
    project = tvm.micro.project.generate_project_from_mlf(template, folder / "b", path)
    direct, exported = (next((folder / each).rglob("default.c")).read_text() for each in "ab")
    assert direct == exported
    with pytest.raises(tvm.Error, match="does not build"):
        project.build()
    folder.remove()


def test_a_file_is_fetched_once(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    source = tmp_path / "source"
    source.write_text("model")
    path = download.download_testdata(source.as_uri(), "m.tflite", module="data")
    source.unlink()
    assert download.download_testdata(source.as_uri(), "m.tflite", module="data") == path
    assert (tmp_path / ".tvm_test_data/data/m.tflite").read_text() == "model"
    with pytest.raises(tvm.Error, match="cannot be fetched"):
        download.download_testdata(source.as_uri(), "other.tflite")


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda: tvm.autotvm, "no tuning"),
        (lambda: relay.transform.gradient, "no gradients"),
        (lambda: relay.qnn.requantize_config, "no global setting"),
        (lambda: _built("cuda"), "no GPU"),
        (lambda: tvm.cuda(), "no GPU"),
        (lambda: relay.vm.compile(_dense(), "cuda"), "no GPU"),
        (lambda: relay.vm.compile("model.relay"), "not a str"),
        (lambda: tvm.runtime.vm.VirtualMachine(_built(), tvm.cpu()), "cannot run a"),
        (lambda: tvm.micro.Session, "does not build"),
        (lambda: relay.frontend.from_pytorch, "no importer"),
        (lambda: _built().export_library("model.so"), "not a library"),
        (lambda: _built(None), "no target"),
        (lambda: _built(["c -mcpu=cortex-m0", "c -mcpu=cortex-m4"]), "cortex-m0 and cortex-m4"),
        (lambda: Executor("aot", {"unpacked": True}), "no option"),
        (lambda: tvm.ir.load_json('{"nodes": []}'), "that TVM saved"),
        (lambda: mlf_extract_workspace_size_bytes(__file__), "cannot read metadata.json"),
    ],
)
def test_what_is_left_out_says_so(use, cause):
    with pytest.raises(tvm.Error, match=cause):
        use()


def test_a_compiling_executor_casts_arrays_that_fit():
    x = relay.var("x", shape=(2,), dtype="uint8")
    function = relay.Function([x], relay.annotation.checkpoint(x + x))
    run = relay.create_executor("graph").evaluate(function)
    assert run(np.array([1, 100])).numpy().tolist() == [2, 200]
    with pytest.raises(tvm.Error, match="argument x: expected"):
        run(np.array([1, 300]))


def test_a_virtual_machine_runs_any_function_at_any_size():
    module = relay.fromtext("""
        def @doubled(%x: Tensor[(?), int32], %n: int32) -> Tensor[(?), int32] {
          if (%n < 1) { %x } else { @doubled(%x + %x, %n - 1) }
        }
        def @main(%x: Tensor[(?), int32], %times: int32) { @doubled(%x, %times) }
    """)
    executable = relay.vm.compile(module, "llvm", params={"times": np.int32(3)})
    machine = tvm.runtime.vm.VirtualMachine(executable, tvm.cpu())
    assert machine.run(np.int32([1, 2])).numpy().tolist() == [8, 16]
    assert machine.run(x=np.int32([1, 2, 3])).numpy().tolist() == [8, 16, 24]
    assert machine.invoke("doubled", np.int32([5]), n=1).numpy().tolist() == [10]
    with pytest.raises(tvm.Error, match="no function 'tripled'"):
        machine.invoke("tripled")


def test_a_typed_operator_call_lists_the_types_of_its_arguments():
    call = relay.transform.InferType()(_dense())["main"].body
    assert [each.shape for each in call.type_args] == [(1, 3), (2, 3)]


def test_a_node_equals_what_it_was_made_of():
    array = tvm.nd.array([1, 2])
    fields = tvm.runtime.convert([relay.Constant(array)])
    assert relay.Tuple(fields).fields == fields
    assert fields[0].data == array != tvm.nd.array([1, 2])
    assert relay.op.op.get("add") is relay.op.get("add")


def test_json_keeps_a_module_and_its_constants():
    module = _built().ir_mod
    loaded = relay.transform.InferType()(tvm.ir.load_json(tvm.ir.save_json(module)))
    tvm.ir.assert_structural_equal(loaded, module)


def test_simplify_expr_merges_runs():
    module = parsed(
        """def @main(%x: Tensor[(2, 3), int8]) {
          %0 = transpose(transpose(%x, axes=[1, 0]), axes=[1, 0]);
          %1 = reshape(reshape(%0, newshape=[6]), newshape=[3, 2]);
          clip(clip(%1, a_min=-9f, a_max=50f), a_min=0f, a_max=99f)
        }"""
    )
    simplified = relay.transform.SimplifyExpr()(module)
    assert operators(simplified["main"]) == "reshape clip"
    assert_same_results(module["main"], simplified["main"])


def test_canonicalize_ops_makes_integer_layers():
    module = parsed(
        """def @main(%x: Tensor[(2, 3), int8]) {
          %0 = qnn.add(%x, %x, 0.5f, 1, 0.25f, -2, 0.75f, 3);
          qnn.requantize(%0, 0.75f, 3, 0.4f, 0, out_dtype="int8")
        }"""
    )
    lowered = relay.qnn.transform.CanonicalizeOps()(relay.qnn.transform.Legalize()(module))
    assert operators(lowered["main"]) == "integer.add integer.requantize"
    assert_same_results(module["main"], lowered["main"])
