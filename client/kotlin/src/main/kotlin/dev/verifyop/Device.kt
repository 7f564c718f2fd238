package dev.verifyop

/** Labels for reports and metrics. The model and the OS version default to this device's. */
data class Device(
    val model: String = readAndroidField("Build", "MODEL") ?: "${System.getProperty("os.name")} ${System.getProperty("os.arch")}",
    val osVersion: String = readAndroidField("Build\$VERSION", "RELEASE")?.let { "Android $it" } ?: System.getProperty("os.version"),
    val runtime: String = "",
    val runtimeVersion: String = "",
    val backend: String = "",
) {
    internal fun encode(): Map<String, Any?> =
        mapOf("model" to model, "osVersion" to osVersion, "runtime" to runtime, "runtimeVersion" to runtimeVersion, "backend" to backend)
}

// By reflection, so that one library serves Android and the JVM.
private fun readAndroidField(
    className: String,
    fieldName: String,
): String? = runCatching { Class.forName("android.os.$className").getField(fieldName).get(null) as String? }.getOrNull()
