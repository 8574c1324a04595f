"""The bundled leukaemia data, and simulators."""
