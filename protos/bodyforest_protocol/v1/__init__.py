"""The gRPC API, version 1: bodyforest.proto and the stubs that protos/generate.sh makes of it."""
