# Each name has a script beside this file. `needs` includes those lessons' prerequisites.
perceptron:
  title: "1958: one neuron learns to tell 0 from 1"
  needs: [06_optimizers]
xor:
  title: "1969 to 1986: what one layer cannot learn, two can"
  needs: [06_optimizers]
digits:
  title: "1989: a network reads handwritten digits"
  needs: [08_dataloader]
