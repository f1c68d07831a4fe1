"""The launches from a model's features to people, which frames and windows share."""

from dataclasses import replace

import numpy as np

from bodyforest_kernels.cuda.backbone import run_backbone
from bodyforest_kernels.cuda.device import Device, DeviceArray, Launch, Memory
from bodyforest_kernels.cuda.image import Features
from bodyforest_kernels.cuda.leaves import run_head
from bodyforest_kernels.cuda.people import Optics, Placed, find_people, label_cells
from bodyforest_kernels.cuda.walk import pass_gate
from bodyforest_kernels.structures import Evidence
from bodyforest_models.model import Model


class Stages:
    """`to_evidence` and then `to_people` fill `placed`. `encoded` is the backbone's input, if there is one."""

    def __init__(
        self, memory: Memory, model: Model, features: Features, encoded: DeviceArray, optics: Optics, placed: Placed
    ) -> None:
        self._schema, self._alive, self.placed = model.schema, features.alive, placed
        layers: list[Launch] = []
        if model.backbone:
            layers, channels = run_backbone(memory, encoded, model.backbone)
            features = replace(features, channels=channels)
        head, self._evidence = run_head(memory, features, model.head, model.schema)
        self.to_evidence = [*layers, *(pass_gate(memory, features, gate) for gate in model.gates), *head]
        if model.decoder:
            self.to_people = find_people(memory, features, self._evidence, optics, model.decoder, model.schema, placed)
        else:
            self.to_people = [label_cells(features, self._evidence, model.schema, placed.labels)]

    def download_evidence(self, device: Device) -> Evidence:
        """What `to_evidence` has left."""
        cells, schema = np.flatnonzero(device.download(self._alive)).astype(np.int32), self._schema
        parts, votes = (device.download(array)[cells] for array in self._evidence)
        return Evidence(cells, parts[:, : len(schema.labels)].copy(), votes[:, : len(schema.joints)].copy())
