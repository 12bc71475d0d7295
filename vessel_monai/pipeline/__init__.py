"""The one pipeline: read -> classify modality -> predict -> apply overrides -> measure.

`segmenting` and `masks` turn a file into cases that have a mask. `analysis` lists the stages that
follow. It imports SciPy, which takes longer than segmenting a photograph, so it is imported late.
"""
