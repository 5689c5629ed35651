"""What the user chose in a panel, kept in the scene so that it is saved with it."""

import json
from collections.abc import Mapping
from typing import Any

import slicer

FORMAT_VERSION = "1"


class Choices:
    """JSON values and node references on a module's parameter node.

    `choices["rule"]` reads or writes a value, whose name must be among `defaults`.
    """

    def __init__(self, module_name: str, defaults: Mapping[str, object]) -> None:
        self.module_name = module_name
        self._defaults = defaults

    @property
    def parameter_node(self) -> Any:
        """The node on which Slicer's own `getParameterNode` would settle."""
        scene, kind = slicer.mrmlScene, "vtkMRMLScriptedModuleNode"
        node = scene.GetSingletonNode(self.module_name, kind)
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetName(self.module_name)
            node.SetSingletonTag(self.module_name)
            node.SetAttribute("ModuleName", self.module_name)
            node = scene.AddNode(node)
        return node

    def __getitem__(self, name: str) -> Any:
        stored = self.parameter_node.GetParameter(name)
        return json.loads(stored or json.dumps(self._defaults[name]))

    def __setitem__(self, name: str, value: object) -> None:
        if value != self[name]:
            with slicer.util.NodeModify(self.parameter_node):
                self.parameter_node.SetParameter("format_version", FORMAT_VERSION)
                self.parameter_node.SetParameter(name, json.dumps(value))

    def node(self, name: str) -> Any:
        """The chosen node, or None."""
        return self.parameter_node.GetNodeReference(name)

    def set_node(self, name: str, node: Any) -> None:
        self.parameter_node.SetNodeReferenceID(name, node.GetID() if node else None)
