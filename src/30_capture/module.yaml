name: 30_capture
title: Capture and replay
description: Recording a whole step once, planning its memory, and replaying its kernels with no Python between them.
track: systems
exports_to: tinytorch.optimization.capture
dependencies:
  prerequisites: [21_acceleration]
components: [Recorder, capture]
