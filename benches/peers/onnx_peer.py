"""Generation in ONNX Runtime: one graph a step, with the choice of the word inside it."""

import tempfile
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic

from loop import BLOCK
from model_file import Floats, ModelFile, Numbers

State = tuple[Floats, Floats]
# "int8" quantises the output layer, and "int8-all" the GRU too. Neither is exact.
Precision = Literal["f32", "int8", "int8-all"]


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.array(value, order="C"), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = name or f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], name=name, **attributes))
        return name

    def pick(self, weights: str, uniform: str) -> str:
        running = self("CumSum", weights, 1)
        goal = self("Mul", self("Slice", running, [-1], [1 << 30], [1]), uniform)
        return self(
            "ArgMax", self("Cast", self("GreaterOrEqual", running, goal), to=TensorProto.FLOAT), axis=1
        )


def step_graph(model: ModelFile, temperature: float) -> onnx.ModelProto:
    op, size = Graph(), model.architecture["hidden"]
    inputs = {"words": (TensorProto.INT64, ["rows"]), "hidden": (TensorProto.FLOAT, ["rows", size])}
    gates = op("Gather", model.word_gates(), "words")
    if model.architecture["feed_latents"]:
        inputs["conditioning"] = (TensorProto.FLOAT, ["rows", 3 * size])
        gates = op("Add", gates, "conditioning")
    weight, bias = model.linear("decoder.gru.0.forward.recurrent")
    products = op("Add", op("MatMul", "hidden", weight.T, name="recurrent"), bias)
    op.nodes.append(helper.make_node("Split", [gates], ["xr", "xz", "xn"], axis=1))
    op.nodes.append(helper.make_node("Split", [products], ["hr", "hz", "hn"], axis=1))
    reset, update = op("Sigmoid", op("Add", "xr", "hr")), op("Sigmoid", op("Add", "xz", "hz"))
    new = op("Tanh", op("Add", "xn", op("Mul", reset, "hn")))
    op("Add", new, op("Mul", update, op("Sub", "hidden", new)), name="next_hidden")

    padding, scale = -len(model.words) % BLOCK, np.float32(1 / (temperature or 1))
    weight = np.pad(model.tensors["decoder.output.weight"] * scale, ((0, padding), (0, 0)))
    bias = np.pad(model.output_bias() * scale, (0, padding), constant_values=-1e4)
    logits = op("Add", op("MatMul", "next_hidden", weight.T, name="projection"), bias)
    if temperature:
        inputs |= {name: (TensorProto.FLOAT, ["rows", 1]) for name in ("block_noise", "word_noise")}
        blocks = op("Reshape", op("Softmax", logits), [0, -1, BLOCK])
        block = op.pick(op("ReduceSum", blocks, [2], keepdims=0), "block_noise")
        word = op.pick(op("GatherND", blocks, block, batch_dims=1), "word_noise")
    else:
        blocks = op("Reshape", logits, [0, -1, BLOCK])
        block = op("ArgMax", op("ReduceMax", blocks, axes=[2], keepdims=0), axis=1)
        word = op("ArgMax", op("GatherND", blocks, block, batch_dims=1), axis=1)
    op("Reshape", op("Add", op("Mul", block, BLOCK), word), [-1], name="chosen")
    outputs = {"next_hidden": TensorProto.FLOAT, "chosen": TensorProto.INT64}
    graph = helper.make_graph(
        op.nodes,
        "step",
        [helper.make_tensor_value_info(name, *kind) for name, kind in inputs.items()],
        [helper.make_tensor_value_info(name, kind, None) for name, kind in outputs.items()],
        op.constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def session(graph: onnx.ModelProto, precision: Precision, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "step.onnx")
        onnx.save(graph, path)
        if precision != "f32":
            nodes = ["projection", "recurrent"] if precision == "int8-all" else ["projection"]
            # One scale a tensor is the fastest. Seven-bit weights cannot saturate on processors without VNNI.
            quantize_dynamic(
                path, path, nodes_to_quantize=nodes, reduce_range=True, weight_type=QuantType.QInt8
            )
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class OnnxStepper:
    def __init__(self, model: ModelFile, precision: Precision, temperature: float, threads: int) -> None:
        self.model, self.temperature, self.random = model, temperature, np.random.default_rng(0)
        self.session = session(step_graph(model, temperature), precision, threads)
        self.fed = model.architecture["feed_latents"]

    def project(self, latents: Floats, name: str) -> Floats:
        weight, bias = self.model.linear(name)
        return latents @ weight.T + bias

    def start(self, latents: Floats) -> State:
        conditioning = self.project(latents, "decoder.conditioning") if self.fed else latents[:, :0]
        return self.project(latents, "decoder.start"), conditioning

    def step(self, state: State, words: Numbers) -> tuple[State, Numbers]:
        inputs: dict[str, Any] = {"words": words, "hidden": state[0]}
        if self.fed:
            inputs["conditioning"] = state[1]
        if self.temperature:
            inputs["block_noise"], inputs["word_noise"] = self.random.random((2, len(words), 1), np.float32)
        hidden, chosen = self.session.run(["next_hidden", "chosen"], inputs)
        return (hidden, state[1]), chosen

    def keep(self, state: State, rows: Numbers) -> State:
        return state[0][rows], state[1][rows]
