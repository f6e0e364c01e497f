name: 32_alignment
title: Alignment
description: Training a language model from rewards with GRPO, and from preferences with DPO.
track: language models
exports_to: tinytorch.tuning.alignment
dependencies:
  prerequisites: [24_llama]
components: [group_advantages, grpo_loss, dpo_loss, GRPOTrainer, DPOTrainer]
learning_objectives:
  - Turn a reward into a gradient, and measure what a baseline does to its variance
  - Build GRPO, and train a model past its examples with a checker
  - Recognise reward hacking, and limit it with a KL penalty
  - Build DPO, and say what its loss does not control
pedagogy:
  difficulty: Advanced
  time_estimate: 4 hours
glossary:
  alignment: Training a model to do what people want, and not only to continue text.
  reinforcement learning (RL): Learning by trying things, and making those that scored well likelier.
  reward: The score that a reply gets in reinforcement learning, where higher is better.
  policy: The model that reinforcement learning trains, seen as the probabilities that it gives to its choices.
  log-probabilities: The logarithms of probabilities, which are added where the probabilities would be multiplied.
  policy gradient: The gradient of the average reward, estimated from drawn replies as each one's reward times the gradient of its log-probability.
  reward baseline: A number that is subtracted from the rewards, to make the policy gradient less noisy without changing its average.
  advantage: How much better a reply's reward is than the baseline.
  group relative policy optimization (GRPO): Reinforcement learning that draws several replies to each prompt, and moves towards those that beat their group's mean.
  probability ratio: A token's probability now, divided by its probability when it was drawn.
  clipped objective: The probability ratio times the advantage, cut off so that moving a token's probability far earns nothing more.
  reference model: A frozen copy of a model from before it was aligned, which the policy is compared with.
  KL penalty: A term in the loss that grows as the policy moves away from the reference model.
  reward hacking: Earning a high reward in a way that the reward's author did not mean.
  preference pair: A prompt with two replies, of which one was chosen and the other rejected.
  reinforcement learning from human feedback (RLHF): Reinforcement learning whose reward comes from a model that was trained on people's preferences.
  direct preference optimization (DPO): Training on preference pairs, so that the chosen reply gains on the rejected one, compared with a reference model.
hints:
  token_log_probs:
    - Cut `tokens` twice. The model reads all columns but the last, and the targets are all but the first.
    - Divide the model's logits by the temperature, and take log_softmax along dimension 2.
    - The index for gather is targets.unsqueeze(2). Afterwards, squeeze(2) removes that dimension again.
  policy_gradient_loss:
    - First find one number for each reply. Multiplying by the mask turns the other tokens into 0.
    - Sum log_probs * mask along dimension 1. Multiply by the rewards, take the mean, and change the sign.
  group_advantages:
    - You need a mean and a standard deviation for each row of `groups`.
    - Pass axis=1 and keepdims=True to both, so that they broadcast against the rows, and ddof=1 to std.
    - Add 1e-4 to the standard deviation before you divide, and wrap the result in Tensor(...).
  clipped_objective:
    - There are two candidates. One uses the ratios as they are, and the other clamps them first.
    - Multiply each of them by the advantages, and only then take the minimum.
  kl_estimate:
    - Compute d first. The arguments are logarithms already.
    - d is ref_log_probs - log_probs, and e to the power d is d.exp().
  grpo_loss:
    - The ratios are the exp of a difference. Then call your last two functions.
    - The advantages are (B,), and the ratios (B, T). Make a column with advantages.unsqueeze(1).
    - Multiply the tokens' losses by the mask, sum them all, and divide by mask.sum().clamp(min=1).
  GRPOTrainer:
    - Three things stay the same for the whole batch. They are the advantages, the reference's log-probabilities and the old ones.
    - The advantages are group_advantages(rewards).flatten(). If self.beta is 0, pass None for the reference's log-probabilities.
    - Compute the old ones before the loop, inside no_grad(). Or save that call, and keep the first turn's log_probs.detach().
    - In the loop, call token_log_probs on self.model, then grpo_loss, and then self.update.
  dpo_loss:
    - For each of the two replies, subtract the reference's log-probability from the policy's.
    - The margin is beta times the chosen reply's difference minus the rejected one's.
    - Since 1 is e to the power 0, log(1 + exp(-z)) is (-z).logaddexp(0).
  DPOTrainer:
    - Do the same thing for both models. Call token_log_probs, multiply by the mask, and sum along dimension 1.
    - Each result is (2B,), and chunk(2) gives its chosen and its rejected half. Pass the four halves and self.beta to dpo_loss.
