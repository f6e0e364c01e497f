name: 31_finetuning
title: Fine-tuning
description: Teaching a published chat model a new task with LoRA, measuring what it gains and forgets, and saving it.
track: language models
exports_to: tinytorch.tuning.finetune
dependencies:
  prerequisites: [24_llama]
components: [reply_loss, LoRALinear, add_lora, merge_lora, save_adapter, load_adapter, exact_match, fine_tune]
learning_objectives:
  - Turn conversations into batches whose loss counts only the replies
  - Write LoRA, count the memory that it saves, and merge it into the weights
  - Measure what a model has learned on held-out cases, and what it has forgotten
  - Save the result for transformers, peft and llama.cpp
pedagogy:
  difficulty: Intermediate
  time_estimate: 3 hours
glossary:
  supervised fine-tuning (SFT): Training a pretrained language model further on prompts, each with the reply that is wanted.
  loss mask: The choice of positions that count in the loss, such as those that predict a reply.
  low-rank adaptation (LoRA): Freezing a weight, and learning a change to it as the product of two thin matrices.
  adapter: The few weights that are added to a frozen model and trained for one task.
  base model: The pretrained model that an adapter is added to.
  merging an adapter: Adding an adapter's change into the base model's weights, so that it costs nothing to run.
  exact match: The fraction of cases in which the model's whole reply is the one that was wanted.
  catastrophic forgetting: A model's loss of what it could do before, while it is trained on something else.
  rehearsal: Mixing examples of an old task into the training data, so that the model keeps it.
  GGUF: llama.cpp's file format, which holds a model's weights, settings, tokenizer and chat template.
hints:
  shift_labels:
    - The inputs are all the ids but the last. The label at position t is about token t + 1.
    - Whether a label counts also depends on token t + 1. Zip ids[1:] with is_reply[1:].
  pad_batch:
    - Find the length of the longest example. A row needs that length minus its own in padding.
    - "[PAD] * 3 is a list of three. Make two lists of rows, and pass each to Tensor(..., dtype=np.int64)."
  reply_loss:
    - labels != IGNORE is a mask (B, T). Indexing hidden (B, T, D) with it gives the N chosen rows, (N, D).
    - Apply model.head to those rows, and give cross_entropy the labels that the same mask chooses.
  LoRALinear:
    - As in Linear, a matrix is (outputs, inputs). A goes from base.in_features to rank, and B from rank to base.out_features.
    - initial_weights returns a Parameter. For B, wrap zeros(...) in Parameter yourself, or it will not be trained.
    - linear(x, self.A) is the thin result. Scale it, apply self.B in the same way, and add self.base(x).
  add_lora:
    - Freeze first. If you freeze last, the new matrices are frozen too.
    - For each name, wrap model.get_submodule(name) in a LoRALinear, and put that back with model.set_submodule.
  training_bytes:
    - A parameter p takes p.numel() * p.element_size() bytes. Add those up twice, the second time only where p.requires_grad.
    - The gradients take as much as the trained parameters, and Adam's state takes twice that.
  merged_weight:
    - B is (out, rank) and A is (rank, in), so only one order of the product has the weight's shape.
    - Multiply the product by layer.scale, and add layer.base.weight with +, and not with +=.
  is_exact:
    - Keep the text so far. After each piece, return False unless wanted.startswith(text).
    - When the pieces run out, the text may still be too short. Compare it with wanted.
