# What changed between notebooks of format 1 and of format 2. `tito update` and the grader apply it
# to a student's own lines. docs/tito.md describes this file.

attributes:
  data:
    write: detach().numpy()
    surely: |
      \w*\.?(Tensor|Parameter|tensor|as_tensor) | Tensor\.wrap | torch\.\w+ | topological_order
      | prunable_weights | \.(codes|scales)
      | \w*\.(grad|weight|bias|parameters|buffers|state_dict|inputs|detach|clone)
    never: (np|numpy)\.\w+ | Array | NDArray | CSR | to_csr | \w*\.(numpy|_array)
    helper: |
      def data_of(value, *default):
          """A tensor's array, which `.data` used to be. Of anything else, its `.data`."""
          is_tensor = hasattr(value, "grad_fn") and hasattr(value, "_array")
          return value.detach().numpy() if is_tensor else getattr(value, "data", *default)
    advice: To do without it, write `x.detach().numpy()` if `x` is a TinyTorch tensor, or else `x.data`.
    lookalike: torch
  numpy:  # which is now read-only, while the tensor requires a gradient
    write: detach().numpy
  moment:
    write: version
    surely: \w*\.grad_fn | Record
    never: (?!\w*\.grad_fn$|Record$).*

calls:
  tinytorch.core.tensor.Op:
    # A name that the library has no op of
    never: |
      '(?!(
        abs | accumulate | adam_update | adaptive_avg_pool2d | add | amax | amin | and | argmax
        | argmin | argsort | as_strided | assign | attention | avg_pool2d | batch_norm |
        binary_cross_entropy | binary_cross_entropy_with_logits | cache_append | cast | cat |
        choose_tokens | clip_grad_norm | conv2d | conv2d_custom | conv_transpose2d | copy_slices
        | cos | counted_total | cross_entropy | cumprod | cumsum | div | dropout_mask |
        embedding | equal | exp | expand | floor | floor_div | fused | gather | gelu | gelu_tanh
        | index | instance_norm | int8_matmul | invert | keep_where | layer_norm | leaky_relu |
        less | less_equal | linear | log | log1p | log_softmax | logsumexp | lost_view | matmul
        | max_pool2d | maximum | minimum | mod | mul | multinomial | neg | normal | not_equal |
        or | permute | piece | pow | pruned_conv2d | quantized_linear | quantized_matmul | rand
        | randint | randn | randperm | relu | reshape | rms_norm | rope | round | scatter |
        sgd_momentum_update | sgd_update | sigmoid | sign | silu | sin | softmax | sparse_matmul
        | split | sqrt | start | sub | sum | tanh | uniform | usable_labels | where | xor
      )(_backward)?').*
    helper: |
      def op_called(name, forward):
          """A new op; or, if there is one of that name, the same op with another kernel."""
          from tinytorch._support.base.op import OPS, Op

          return OPS[name].with_kernel(forward) if name in OPS else Op(name, forward)
    advice: To do without it, write `op.with_kernel(function)` for an op that exists, or give a new op a new name.

locals:
  conv2d_backward: {x_share: grad_x, weight_share: grad_weight, bias_share: grad_bias}
  sum_by_token: {share: grad_table}

given_text:
  tinytorch.applications.tinygpt:
    data_of(ids): ids.tobytes()
    ? |-
      if checkpoint is not None and Path(checkpoint).exists():
                  saved = load(checkpoint)
                  if (
                      isinstance(saved, dict)
                      and saved.get("position", {}).get("loader_seed", loader.seed) != loader.seed
                  ):
                      raise ValueError(
                          f"{checkpoint} is from another text, model, batch size or seed: name another file"
                      )
                  trainer.load_checkpoint(checkpoint)
    : |-
      if checkpoint is not None:
                  trainer.resume(checkpoint, loader)
  tinytorch.competition.submit:
    else data_of(x): else x.numpy()
  tinytorch.models.transformer:
    ? |-
      Tensor(
                      choose_tokens(data_of(logits), temperature, top_k, top_p)[:, None], dtype=np.int64
                  )
    : |-
      CHOOSE_TOKENS(logits, temperature=temperature, top_k=top_k, top_p=top_p)
                  new = new.long().unsqueeze(1)
    generator.standard_normal(dtype=np.float32, out=data_of(parameter)): parameter.detach().copy_(randn(parameter.shape))
    data_of(parameter)[...] = 0: parameter.detach().zero_()
  tinytorch.core.tensor:
    self._note_view(: (
    isinstance(other, Tensor) else operands: hasattr(other, "_array") else operands
    x, y = operands(a, b, floating): |-
      x, y, narrow = operands_for(op, a, b, floating)
          if narrow:  # float16 is too small for some products, so they are done in float32
              return elementwise(op, x, y).to(narrow)
    "self.dtype == np.float16:  # which ends at 65,504, too soon for a sum or a count": |-
      self.dtype.itemsize == 2:  # float16 ends at 65,504, which is too small for many sums
    mean(dim, keepdim).half(): mean(dim, keepdim).to(self.dtype)
  tinytorch.optimization.compiler:
    inputs=inputs, function=FUSED: inputs=inputs, function=run_fused

moved:
  tinytorch._support.adaptive.ADAPTIVE_AVG_POOL2D: tinytorch._support.ops.spatial.ADAPTIVE_AVG_POOL2D
  tinytorch._support.arguments: tinytorch._support.base.arguments
  tinytorch._support.blueprints: tinytorch._support.apps.model_spec
  tinytorch._support.blueprints.Blueprint: tinytorch._support.apps.model_spec.ModelSpec
  tinytorch._support.blueprints.MOST_LAYERS: tinytorch._support.apps.model_spec.MAX_LAYERS
  tinytorch._support.blueprints.MOST_WEIGHTS: tinytorch._support.apps.model_spec.MAX_WEIGHTS
  tinytorch._support.blueprints.MOST_ACTIVATIONS: tinytorch._support.apps.model_spec.MAX_ACTIVATIONS
  tinytorch._support.blueprints.LARGEST_SETTING: tinytorch._support.apps.model_spec.MAX_SETTING
  tinytorch._support.bundles: tinytorch._support.apps.bundles
  tinytorch._support.chat_format: tinytorch._support.pretrained.chat_format
  tinytorch._support.checkpoints: tinytorch._support.training.checkpoints
  tinytorch._support.compiling.function: tinytorch._support.compiler.function
  tinytorch._support.compiling.graph: tinytorch._support.graph.ir
  tinytorch._support.compiling.groups: tinytorch._support.compiler.groups
  tinytorch._support.compiling.groups.MOST_FUSED: tinytorch._support.compiler.groups.MAX_FUSED
  tinytorch._support.compiling.kernel: tinytorch._support.compiler.kernel
  tinytorch._support.compiling.kernel.MOST_BLOCKS: tinytorch._support.compiler.kernel.MAX_BLOCKS
  tinytorch._support.compiling.scalars: tinytorch._support.compiler.scalars
  tinytorch._support.compiling.tracing: tinytorch._support.graph.tracing
  tinytorch._support.containers: tinytorch._support.nn.containers
  tinytorch._support.contest: tinytorch._support.apps.competition
  tinytorch._support.contest.LARGEST_JSON: tinytorch._support.apps.competition.MAX_JSON
  tinytorch._support.contest.LARGEST_WEIGHTS: tinytorch._support.apps.competition.MAX_WEIGHTS
  tinytorch._support.contest.LONGEST_NAME: tinytorch._support.apps.competition.MAX_NAME
  tinytorch._support.corpus: tinytorch._support.apps.corpus
  tinytorch._support.corpus.MOST_BYTES: tinytorch._support.apps.corpus.MAX_BYTES
  tinytorch._support.creation: tinytorch._support.tensor.creation
  tinytorch._support.creation.rand: tinytorch._support.tensor.random.rand
  tinytorch._support.creation.randn: tinytorch._support.tensor.random.randn
  tinytorch._support.creation.randint: tinytorch._support.tensor.random.randint
  tinytorch._support.creation.randperm: tinytorch._support.tensor.random.randperm
  tinytorch._support.creation.rand_like: tinytorch._support.tensor.random.rand_like
  tinytorch._support.creation.randn_like: tinytorch._support.tensor.random.randn_like
  tinytorch._support.creation.randint_like: tinytorch._support.tensor.random.randint_like
  tinytorch._support.creation.multinomial: tinytorch.multinomial
  tinytorch._support.creation.get_rng_state: tinytorch._support.tensor.random.get_rng_state
  tinytorch._support.creation.set_rng_state: tinytorch._support.tensor.random.set_rng_state
  tinytorch._support.data_files: tinytorch._support.data.data_files
  tinytorch._support.decoding: tinytorch._support.pretrained.decoding
  tinytorch._support.dtypes: tinytorch._support.base.dtypes
  tinytorch._support.energy: tinytorch._support.measure.energy
  tinytorch._support.engines: tinytorch._support.measure.engines
  tinytorch._support.evaluating: tinytorch._support.measure.evaluation
  tinytorch._support.fast.inspecting: tinytorch._support.notebook.inspecting
  tinytorch._support.fast.launching.one_team: tinytorch._support.fast.launching.one_thread_pool
  tinytorch._support.fast.norms.LONGEST_ROW: tinytorch._support.fast.norms.MAX_ROW
  tinytorch._support.fast.pooling.LARGEST_TABLE: tinytorch._support.fast.pooling.MAX_TABLE
  tinytorch._support.fast.team: tinytorch._support.fast.thread_pool
  tinytorch._support.fast.team.MOST_THREADS: tinytorch._support.fast.thread_pool.MAX_THREADS
  tinytorch._support.fast.team.share: tinytorch._support.fast.thread_pool.run_blocks
  tinytorch._support.function: tinytorch._support.autograd.function
  tinytorch._support.functions: tinytorch._support.tensor.functions
  tinytorch._support.gpu.launching.MOST_BLOCKS: tinytorch._support.gpu.launching.MAX_BLOCKS
  tinytorch._support.gpu.launching.MOST_THREADS: tinytorch._support.gpu.launching.MAX_THREADS
  tinytorch._support.gpu.launching.MOST_SIMULATED: tinytorch._support.gpu.launching.MAX_SIMULATED
  tinytorch._support.gradient_check: tinytorch._support.autograd.gradient_check
  tinytorch._support.graph_picture: tinytorch._support.autograd.graph_picture
  tinytorch._support.graph_picture.MOST_TENSORS: tinytorch._support.autograd.graph_picture.MAX_TENSORS
  tinytorch._support.hardware: tinytorch._support.kernels.hardware
  tinytorch._support.hollow: tinytorch._support.base.empty_init
  tinytorch._support.hooks: tinytorch._support.base.hooks
  tinytorch._support.hub: tinytorch._support.pretrained.hub
  tinytorch._support.hub.MOST_LAYERS: tinytorch._support.pretrained.hub.MAX_LAYERS
  tinytorch._support.int8: tinytorch._support.compression.int8
  tinytorch._support.int8_kernels: tinytorch._support.kernels.int8_kernels
  tinytorch._support.kernel_inputs: tinytorch._support.kernels.kernel_inputs
  tinytorch._support.kernel_inputs.LONGEST_INT32_SUM: tinytorch._support.kernels.kernel_inputs.MAX_INT32_SUM
  tinytorch._support.masks: tinytorch._support.nn.attention_masks
  tinytorch._support.matrices: tinytorch._support.kernels.matrices
  tinytorch._support.memory: tinytorch._support.base.storage
  tinytorch._support.memory.strides_of: tinytorch._support.base.arrays.strides_of
  tinytorch._support.memory.view: tinytorch._support.base.arrays.view
  tinytorch._support.memory.in_blocks: tinytorch._support.base.arrays.in_blocks
  tinytorch._support.module: tinytorch._support.nn.module
  tinytorch._support.nesting: tinytorch._support.tensor.pytree
  tinytorch._support.nesting.Nest: tinytorch._support.tensor.pytree.TreeSpec
  tinytorch._support.norms: tinytorch._support.nn.norms
  tinytorch._support.onnx_export: tinytorch._support.onnx.export
  tinytorch._support.onnx_export.Step: tinytorch._support.onnx.tracing.Step
  tinytorch._support.onnx_graph: tinytorch._support.onnx.builder
  tinytorch._support.optimizer: tinytorch._support.training.optimizer
  tinytorch._support.optimizer.Bookkeeping: tinytorch._support.training.optimizer.OptimizerBase
  tinytorch._support.pictures: tinytorch._support.notebook.pictures
  tinytorch._support.probing: tinytorch._support.measure.probing
  tinytorch._support.ranks.launching: tinytorch._support.distributed.launching
  tinytorch._support.ranks.launching.MOST_RANKS: tinytorch._support.distributed.launching.MAX_RANKS
  tinytorch._support.ranks.pretend: tinytorch._support.distributed.fake_communicator
  tinytorch._support.ranks.pretend.PretendComm: tinytorch._support.distributed.fake_communicator.FakeCommunicator
  tinytorch._support.ranks.pretend.pretend_ranks: tinytorch._support.distributed.fake_communicator.fake_ranks
  tinytorch._support.ranks.world: tinytorch._support.distributed.world
  tinytorch._support.registry: tinytorch._support.apps.registry
  tinytorch._support.reporting: tinytorch._support.training.reporting
  tinytorch._support.reports: tinytorch._support.measure.reports
  tinytorch._support.reverse: tinytorch._support.autograd.backward_pass
  tinytorch._support.reverse.new_share: tinytorch._support.autograd.rules.new_gradient
  tinytorch._support.reverse.reverse_pass: tinytorch._support.autograd.backward_pass.scope
  tinytorch._support.rewiring: tinytorch._support.compression.structured_pruning
  tinytorch._support.rules: tinytorch._support.autograd.rules
  tinytorch._support.rules.Shares: tinytorch._support.base.op.InputGradients
  tinytorch._support.rules.KEEP_WHERE: tinytorch._support.tensor.elementwise.KEEP_WHERE
  tinytorch._support.samples: tinytorch._support.data.collation
  tinytorch._support.scoring: tinytorch._support.training.scoring
  tinytorch._support.simd: tinytorch._support.kernels.simd
  tinytorch._support.storage: tinytorch._support.training.serialization
  tinytorch._support.sweeps: tinytorch._support.measure.sweeps
  tinytorch._support.switch: tinytorch._support.base.switch
  tinytorch._support.tables: tinytorch._support.measure.tables
  tinytorch._support.targets: tinytorch._support.nn.targets
  tinytorch._support.tasks: tinytorch._support.measure.tasks
  tinytorch._support.tensor.EverydayMethods: tinytorch._support.tensor.TensorMethods
  tinytorch._support.tensor.later: tinytorch._support.tensor.gradients
  tinytorch._support.tensor.later.FromLaterLessons: tinytorch._support.tensor.gradients.Gradients
  tinytorch._support.tensor.operators: tinytorch._support.tensor.elementwise
  tinytorch._support.tensor.operators.Operators: tinytorch._support.tensor.elementwise.Elementwise
  tinytorch._support.tensor.shaping: tinytorch._support.tensor.movement
  tinytorch._support.tensor.summaries: tinytorch._support.tensor.reduce
  tinytorch._support.tensor.summaries.Summaries: tinytorch._support.tensor.reduce.Reduce
  tinytorch._support.timeline: tinytorch._support.measure.timeline
  tinytorch._support.timeline.MOST_EVENTS: tinytorch._support.measure.timeline.MAX_EVENTS
  tinytorch._support.vocabularies: tinytorch._support.pretrained.vocabularies
  tinytorch._support.windows: tinytorch._support.nn.windows
  tinytorch.benchmarking.benchmark.LEAST_QUERIES: tinytorch.benchmarking.benchmark.MIN_QUERIES
  tinytorch.core.autograd.shares_of: tinytorch.core.autograd.input_gradients
  tinytorch.core.tensor.recording: tinytorch._support.base.grad_mode.grad_mode
  tinytorch.core.tensor.is_recorded: tinytorch._support.base.grad_mode.is_recorded
  tinytorch.core.tensor.Record: tinytorch._support.base.op.Node

# Each with what to write instead
gone:
  tinytorch._support.hooks.tracer: Take that part out. The compiler now hears of everything as a hook does.
  tinytorch._support.rules.PLAIN_RULES: An op's given rule is `op.gradient`.
  tinytorch._support.rules.FUSED_RULES: An op's given fused rule is `op.backward`.
  tinytorch._support.onnx_ops: An op's given converter is `op.onnx`.
  tinytorch._support.arguments.last_size: Write `normalized_shape[-1]`.
