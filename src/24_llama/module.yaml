name: 24_llama
title: Llama
description: RMS norm, rotary positions, SwiGLU and grouped-query attention, and a chat model that runs on them.
track: language models
exports_to: tinytorch.models.llama
dependencies:
  prerequisites: [15_quantization, 17_memoization]
components: [RMSNorm, apply_rope, SwiGLU, GroupedQueryAttention, Llama, Chat, to_int8, to_int4]
learning_objectives:
  - Write the four parts in which Llama differs from GPT-2, and say what each gains
  - Put them together into a model that gives the published logits
  - Turn a conversation into a text, and stream the reply
  - Multiply with both the weights and the inputs in int8, and store the weights in 4 bits
pedagogy:
  difficulty: Intermediate
  time_estimate: 4 hours
glossary:
  RMSNorm: A normalization that divides each vector by its root mean square, and multiplies it by a learned weight.
  rotary position embedding (RoPE): Rotating queries and keys by angles that grow with position, so that scores depend on distance.
  SwiGLU: A feed-forward network in which one linear layer, through SiLU, gates the output of another.
  grouped-query attention: Attention in which each group of query heads shares one head of keys and values.
  multi-query attention: Attention in which all the query heads share one head of keys and values.
  chat template: The rule for writing a conversation as one text, with special tokens around each turn.
  instruction tuning: Training a pretrained language model further on requests and helpful answers.
  dynamic quantization: Quantizing a layer's inputs with scales that are computed from them on every call.
  bit packing: Storing several small numbers in the bits of one byte or word.
  nibble: Half of a byte, which is four bits.
hints:
  rms_norm:
    - Nothing is subtracted. Take the mean of the squares, over the last axis.
    - Use keepdims=True, add eps, take the square root, and divide x by that. Then multiply by the weight.
  rope_angles:
    - np.arange(0, head_dim, 2) gives 2i for each pair.
    - Multiply a column of positions by a row of frequencies.
  rope:
    - a is the first half of the last axis, and b is the second half. cos and sin broadcast against each.
    - Join the two results with np.concatenate, on the last axis.
    - The opposite angle has the same cosine and the opposite sine. Use rope_forward to rotate `grad` by it.
  SwiGLU:
    - Linear takes (in, out, bias=False). Two of the layers go up to hidden_dim, and one comes back down.
    - Apply silu to the gate only. Multiply with *, and then apply `down`.
  grouped_attention:
    - A group has heads // kv heads. Since neighbours share a KV head, a plain reshape of q puts each group together.
    - k.unsqueeze(2) has the shape (B, kv, 1, S, D). Call causal_attention, and reshape its result to q.shape.
    - For the faster way when length is 1, reshape q to (B, kv, heads // kv, D), and pass k and v as they are.
  GroupedQueryAttention:
    - Project x three times, and split each result into heads. Then call apply_rope(..., cos, sin) on q and on k.
    - If there is a cache, replace k and v by what cache(k, v) returns.
    - Call grouped_attention, merge the heads, and apply self.out_proj.
  LlamaBlock:
    - The parts are GroupedQueryAttention(embed_dim, num_heads, num_kv_heads), SwiGLU(embed_dim, hidden_dim) and two norms.
    - forward is two additions to x, as in lesson 13's TransformerBlock. Pass cos, sin and cache to the attention.
  Llama:
    - The order is self.embedding, each of self.blocks, self.norm, self.head.
    - Call rope_tables(start, length, head_dim, self.theta, x.dtype) once, before the loop.
    - Loop with enumerate(self.blocks). With no cache, give each block None. With one, call cache.advance(length) after the loop.
    - x[:, -1:] keeps only the last position, and still has three dimensions.
  stream_text:
    - Loop over the tokens, and `break` at an end token before you decode it.
    - After the loop, yield once more, with final=True.
  grouped_dot:
    - Group g is the columns from g * group up to (g + 1) * group. A slice that goes past the end stops at the end.
    - A group's sums are (m, n). Multiply them by a column of the input's scales and a row of the weight's, and add that to `out`.
  pack_int4:
    - Add 8 and convert to uint8. The first half of the last axis gives the low nibbles, and the second half the high ones.
    - A byte is low + (high << 4). The brackets matter, because + comes before <<.
    - To unpack, join packed & 15 and packed >> 4 on the last axis. Convert to int8, and only then subtract 8.
  best_scales:
    - For one divisor, the scales are peaks / divisor. The codes times scales[:, None] are the weights that they stand for.
    - Square the differences from `groups`, and sum along axis 1, so that each group has its own error.
    - Keep the best scales and the least errors so far, with the errors starting at np.inf. np.where(errors < least, scales, best) updates only the groups that gain.
