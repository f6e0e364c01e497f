name: 30_capture
title: Capture and replay
description: Record a whole step once, plan its memory, and replay its kernels with no Python between them.
track: systems
exports_to: tinytorch.optimization.capture
dependencies:
  prerequisites: [21_acceleration]
components: [Recorder, capture]
learning_objectives:
  - Measure how much of a step's time is spent outside its kernels
  - Record a training step as calls on buffers, and replay it
  - Say how a recording goes stale, and catch that by recording twice and with guards
  - Plan a step's memory from its buffers' lifetimes
  - Predict which models gain from a replay, and explain the rules of CUDA graphs
pedagogy:
  difficulty: Advanced
  time_estimate: 4 hours
testing:
  own_process: true  # compiled code cannot be interrupted
  timeout: 60  # the first call of each kernel compiles it
glossary:
  capture: Writing down all the work of one step, so that it can be done again without the step's Python.
  replay: Doing a captured step's work again, on new numbers.
  memory buffer: One block of memory, in which an array and all its views lie.
  slot: "The place of an array in a recording: its buffer, offset, shape, strides and dtype."
  aliasing: Having two names for the same memory.
  signature: What a recording assumes about its arguments, such as their shapes and dtypes, but not their values.
  memory planning: Choosing in advance where each of a step's temporary buffers will lie.
  arena: One large block of memory that many buffers share.
  lifetime: The time from the first call that uses a buffer to the last.
  fragmentation: The splitting of free memory into pieces that are too small to use.
  best fit: Giving a new buffer the smallest free part of memory that is large enough.
  overhead-bound: Limited by the fixed cost of calling each op, and not by arithmetic or memory.
  CUDA graph: A recorded set of GPU kernel launches, with their arguments, which one call launches again.
  static inputs: The tensors at fixed addresses into which each batch is copied before a CUDA graph is replayed.
hints:
  measure_gap:
    - typical_time takes one function of no arguments. `step` is one already, but `kernels` is a list of them.
    - Define a small function inside yours that calls each kernel in turn, and time that. Pass on `repeats`.
    - The kernels' time divided by the step's time is the fraction that is spent in kernels. The gap is the rest.
  Recorder:
    - "Do four things, in this order: find the inputs' slots, run the op, find the results' slots, and append the Call."
    - Make a tuple with self.memory.slot_of(x) for each input. slots_of_results needs that tuple too.
    - The Call holds op, the inputs' slots, attrs and the results' slots. Return what `run` returned, and not the slots.
  replay_call:
    - The array for a slot is slot.view(memory[slot.buffer]). You need that for the inputs, and again for the results.
    - Build a tuple from call.inputs, with the array for each x for which isinstance(x, Slot), and otherwise x itself. Give it to run_as_recorded.
    - Zip call.results with the real results. Where the first is a Slot whose buffer is in call.made, copy with array[...] = result.
  first_difference:
    - Go through both lists together, with enumerate and zip, and return as soon as two calls are not the same.
    - zip stops at the end of the shorter list. So after the loop, the lists may still differ in length.
    - After the loop, return None if the lengths are equal, and otherwise the smaller length.
  signature:
    - Make one tuple for each array, with its four properties and one more number for the aliasing. Return a tuple of those.
    - For the aliasing, use the position at which the same array first appears. [a, a, b] gives 0, 0, 2, and [a, b, b] gives 0, 1, 1.
    - Keep a dict from id(x) to that position. Add an array's id only if it is not there yet, which dict.setdefault does.
  lifetimes:
    - Loop over enumerate(uses), and inside that over the buffers of the set.
    - A buffer that is not in your dict yet begins now. Any buffer that is used now lasts at least until now.
    - For a new buffer, store (time, time). For one that you have met, keep its first time and replace its last.
  take:
    - A hole's room is end - start. Look at every hole whose room is at least `size`, and remember the position of the best.
    - The last hole's room is infinite, and it may be the only one that fits. min() of (room, position) pairs handles that, and ties too.
    - If the room equals `size`, use del holes[n]. Otherwise set holes[n] to a pair that starts `size` bytes later. Return the old start.
  plan_memory:
    - First make two dicts of lists. One maps each time to the buffers that begin then, and the other to the buffers that end then. defaultdict(list) is imported for you.
    - Go through the times in increasing order, including those at which buffers only end.
    - At each time, first store take(holes, size) for each buffer that begins. Then call give_back, with its offset and size, for each buffer that ends.
  run_launches:
    - Loop over range(len(table)). Row n's three numbers are table[n, 0], table[n, 1] and table[n, 2].
    - The last argument of run_job is the smaller of `threads` and the row's blocks. Do not store that in `threads`, which the next row needs.
    - If row n's job returns RAISED, exactly n launches have succeeded, so return n. After the loop, return the number of rows.
