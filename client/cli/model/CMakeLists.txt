verifyop_library(model
  SOURCES control_flow.cc source_comparison.cc dumps.cc dump_binding.cc expose.cc model.cc model_html.cc model_json.cc
          model_text.cc names.cc quantized.cc op_info.cc summary.cc graph_checker.cc
          channels_last.cc dump_conversion.cc
          depth_chart.cc model_gate.cc node_table.cc reference_values.cc simulation.cc
  DEPS verifyop_check verifyop_graph verifyop_reports)
