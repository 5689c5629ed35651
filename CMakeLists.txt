cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(EmphysemaLearning)

#-----------------------------------------------------------------------------
# Extension meta-information. The publisher fills in the three addresses: see docs/install.md.
set(EXTENSION_HOMEPAGE "")
set(EXTENSION_CATEGORY "Quantification")
set(EXTENSION_CONTRIBUTORS "EmphysemaLearning contributors")
set(EXTENSION_DESCRIPTION "Measures emphysema on chest CT, learning from regional visual scores or from regions of interest that are reviewed blind. Research software, not a medical device.")
set(EXTENSION_ICONURL "")
set(EXTENSION_SCREENSHOTURLS "")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")

#-----------------------------------------------------------------------------
# Extension dependencies
find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

#-----------------------------------------------------------------------------
# Extension modules
add_subdirectory(EmphysemaLLP)
add_subdirectory(EmphysemaRelearn)
## NEXT_MODULE

install(FILES LICENSE DESTINATION ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR} COMPONENT RuntimeLibraries)

#-----------------------------------------------------------------------------
include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
