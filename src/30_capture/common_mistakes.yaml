Recorder:
  Returns the slots:
    writes: return self.calls[-1].results
    instead_of: return results
    sees: '"write_down must return the op''s real results", from the given code that called it.'
    tell: The step is really running while it is recorded, so the next op needs arrays.

replay_call:
  Replaces the array instead of writing into it:
    writes: target = slot.view(memory[slot.buffer]); target = result
    instead_of: slot.view(memory[slot.buffer])[...] = result
    sees: NaN where (60, 80) is expected, and "NaN means that the buffer was never written."
    tell: Assigning to a name changes no memory. Later calls look in the buffer, and nowhere else.

first_difference:
  Trusts zip to see everything:
    writes: return None
    instead_of: return None if len(first) == len(second) else min(len(first), len(second))
    sees: None where 2 is expected, and "The second list has one more call."
    tell: Ask what a replay would lose if a step ran one more op at its end every second time.

signature:
  Puts each array's id in the signature:
    writes: id(x)
    instead_of: first.setdefault(id(x), position)
    sees: '"Leave out the values and the ids."'
    tell: >-
      It is safe, but each batch is a new array, so nothing would be replayed. What matters is which
      positions have the same id.

take:
  Takes the first hole that fits:
    writes: room, n = next(
    instead_of: room, n = min(
    sees: The offset 0 where 60 is expected, for 20 bytes.
    tell: >-
      That is first fit. Ask where a buffer of 50 bytes could go next, under each of the two rules.

plan_memory:
  Frees a buffer one call too early:
    writes: ending[max(first, last - 1)].append(buffer)
    instead_of: ending[last].append(buffer)
    sees: Both buffers at the offset 0, and "Call 1 uses both buffers, so they cannot share."
    tell: >-
      Giving back before taking does the same. A matrix product reads its input many times, long
      after it has begun to write its result.

run_launches:
  Swaps the two addresses:
    writes: run_job(board, arguments, task,
    instead_of: run_job(board, task, arguments,
    sees: Jobs that begin (201, 101, ...) where (101, 201, ...) is expected.
    tell: >-
      Compiled, this would jump into the arguments as if they were code. That is why the loop is
      tried in plain Python first.
