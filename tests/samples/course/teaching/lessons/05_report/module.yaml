name: 05_report
title: Reports
exports_to: abacus.report
dependencies:
  prerequisites: [totals]
components: [Receipt]
hints:
  Receipt: [Join a word and a number.]
