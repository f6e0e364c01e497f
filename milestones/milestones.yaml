# Each name has a script beside this file. `needs` includes those lessons' prerequisites, and
# `flags` names the lessons that an option needs as well. The site shows the path to a `goal`.
perceptron:
  title: "1958: one neuron learns to tell 0 from 1"
  needs: [06_optimizers]
  flags: {--fast: 21_acceleration}
xor:
  title: "1969 to 1986: what one layer cannot learn, two can"
  needs: [06_optimizers]
  flags: {--fast: 21_acceleration}
digits:
  title: "1989: a network reads handwritten digits"
  needs: [08_dataloader]
  flags: {--fast: 21_acceleration}
cnn:
  title: "1998: a convolutional network learns what to look for"
  needs: [09_spatial]
  flags: {--fast: 21_acceleration}
resnet:
  title: "2015: ResNet says what is in your photo"
  needs: [09_spatial]
  flags: {--fast: 21_acceleration}
transformer:
  title: "2017: a transformer learns to write"
  needs: [13_transformers]
  flags: {--fast: 21_acceleration}
gpt2:
  title: "2019: GPT-2 runs on your code"
  goal: GPT-2
  needs: [13_transformers]
  flags: {--cache: 17_memoization, --fast: 21_acceleration}
compress:
  title: "2015: a trained network shrinks tenfold"
  needs: [16_compression]
  flags: {--fast: 21_acceleration}
tinygpt:
  title: "Your own: a text becomes a small model that writes"
  needs: [20_capstone]
  flags: {--fast: 21_acceleration}
chat:
  title: "2023: a chat model talks to you on your code"
  needs: [24_llama]
  flags: {--fast: 21_acceleration}
distributed:
  title: "2017: many processes train one model"
  needs: [26_distributed]
  flags: {--fast: 21_acceleration}
finetune:
  title: "2021: LoRA teaches a published model a new task"
  needs: [31_finetuning]
  flags: {--fast: 21_acceleration}
reason:
  title: "2025: rewards teach a model what its examples got wrong"
  needs: [32_alignment]
  flags: {--fast: 21_acceleration}
