shift_labels:
  Masks by the input, and not by the label:
    writes: zip(ids[1:], is_reply[:-1])
    instead_of: zip(ids[1:], is_reply[1:])
    sees: The label 7, the reply's first token, is -100.
    tell: >-
      The prompt's last token is where the reply's first is predicted. Without that label, the
      model never learns how a reply begins.

pad_batch:
  Pads the labels like the inputs:
    writes: row + [PAD] * (length - len(row)) for _, row
    instead_of: row + [IGNORE] * (length - len(row)) for _, row
    sees: The labels (1, 0, 0) where (1, -100, -100) is expected.
    tell: 0 is a real token, so the model would be trained to write it.

LoRALinear:
  Scales by alpha alone:
    writes: self.scale = alpha
    instead_of: self.scale = alpha / rank
    sees: The adapter adds 40 and -40, which is 4 times what is expected.
    tell: The scale is alpha over the rank. An adapter that peft saved would be too strong here.

is_exact:
  Accepts a reply that stops early:
    writes: return True
    instead_of: return text == wanted
    sees: True for "2 t", with the hint that this reply stops too soon.
    tell: Every piece was on the way to the wanted text, but so is an empty reply.
