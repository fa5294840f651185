"""The stages of a build. `pipeline.build` lists them in order."""
