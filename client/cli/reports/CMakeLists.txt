verifyop_library(reports
  SOURCES baseline.cc gate.cc junit.cc known.cc known_entry.cc ops_table.cc
          path_pattern_index.cc reference_writer.cc report_file.cc saving.cc terminal.cc
  DEPS verifyop_case_report verifyop_cases)
