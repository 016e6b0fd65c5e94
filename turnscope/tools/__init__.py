"""Tool definitions, validation and execution, shared by the Tools and Compare features."""
