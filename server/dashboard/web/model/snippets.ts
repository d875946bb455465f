// Code that loads and launches one downloaded bundle.
import type { Manifest, PlanTensor } from "../api/types";

/** The folder that the bundle's archive unpacks to. */
export function bundleFolder(manifest: Manifest, trial: string): string {
  return `${manifest.name.slice(0, 64)}-${trial}`;
}

function withRole(manifest: Manifest, role: PlanTensor["role"]): PlanTensor[] {
  return manifest.tensors.filter((tensor) => tensor.role === role);
}

// Python's keywords, and the names that the snippet itself uses.
const takenInPython = new Set(
  `False None True __debug__ and as assert async await break class continue def del elif else except
   finally for from global if import in is lambda nonlocal not or pass raise return try while with
   yield kernel ml_dtypes np tctune`.split(/\s+/),
);

export function pythonSnippet(manifest: Manifest, trial: string): string {
  const [inputs, outputs] = [withRole(manifest, "input"), withRole(manifest, "output")];
  const names = new Set(manifest.tensors.map(({ name }) => name));
  const variable = ({ name }: PlanTensor): string => {
    let free = name;
    while (takenInPython.has(free) || (free !== name && names.has(free))) free += "_";
    return free;
  };
  const tuple = ({ shape }: PlanTensor): string =>
    `(${shape.join(", ")}${shape.length === 1 ? "," : ""})`;
  const type = ({ dtype }: PlanTensor): string =>
    dtype === "bfloat16" ? "ml_dtypes.bfloat16" : `"${dtype}"`;
  return [
    ...(inputs.some(({ dtype }) => dtype === "bfloat16") ? ["import ml_dtypes"] : []),
    "import numpy as np",
    "import tctune",
    "",
    `kernel = tctune.load("${bundleFolder(manifest, trial)}")`,
    "",
    "# PyTorch, JAX and CuPy arrays of these shapes and types work too.",
    ...inputs.map((input) => `${variable(input)} = np.ones(${tuple(input)}, ${type(input)})`),
    `${outputs.map(variable).join(", ")} = kernel(${inputs.map(variable).join(", ")})`,
    "",
  ].join("\n");
}

function cppType({ dtype }: PlanTensor): string {
  if (/^u?int\d+$/.test(dtype)) return `${dtype}_t`;
  // The 16-bit floats have no type without CUDA's headers.
  return { float32: "float", float64: "double", bool: "bool" }[dtype] ?? "void";
}

export function cppSnippet(manifest: Manifest, trial: string): string {
  // With a prefix, no tensor's name is a keyword or a macro.
  const tensors = [...withRole(manifest, "input"), ...withRole(manifest, "output")];
  const parameter = (tensor: PlanTensor): string =>
    `    ${tensor.role === "input" ? "const " : ""}${cppType(tensor)}* d_${tensor.name},` +
    `  // ${tensor.dtype}[${tensor.shape.join(", ")}], aligned to ${tensor.alignment} bytes`;
  const view = ({ name, dtype, shape }: PlanTensor): string =>
    `      {runtime::address_of(d_${name}), "${dtype}", ${shape.length > 0 ? `shape_${name}` : "{}"}, {}},`;
  return [
    "#include <tctune/runtime/kernel.h>",
    "",
    "#include <cstdint>",
    "",
    "namespace runtime = tctune::runtime;",
    "",
    "// Call it once for each GPU, on a thread that has that GPU's context.",
    `runtime::Kernel load_${manifest.name}() { return runtime::Kernel("${bundleFolder(manifest, trial)}"); }`,
    "",
    "// Queues the kernel on dense, row-major tensors in device memory.",
    `void launch_${manifest.name}(`,
    "    const runtime::Kernel& kernel,",
    ...tensors.map(parameter),
    "    runtime::Stream stream = nullptr) {",
    ...tensors
      .filter(({ shape }) => shape.length > 0)
      .map(({ name, shape }) => `  const int64_t shape_${name}[] = {${shape.join(", ")}};`),
    "  const runtime::TensorView tensors[] = {",
    ...tensors.map(view),
    "  };",
    "  kernel.launch(tensors, {.stream = stream, .scratch = {}});",
    "}",
    "",
  ].join("\n");
}

export function shellSnippet(manifest: Manifest, trial: string): string {
  const folder = bundleFolder(manifest, trial);
  const inputs = withRole(manifest, "input").map(({ name }) => ` --input ${name}=${name}.npy`);
  return `tar -xzf ${folder}.tar.gz\ntctune run ${folder}${inputs.join("")} --out results\n`;
}
