package dev.verifyop

import java.io.File
import java.io.RandomAccessFile
import java.nio.ByteOrder
import java.nio.channels.FileChannel

// The subset of NumPy's format that a trial's directory has: version 1.0, little-endian and row-major.

private const val PREAMBLE = "\u0093NUMPY\u0001\u0000"
private val HEADER_PATTERN = Regex("""'descr': '.(\w)(\d+)'.*'shape': \(([^)]*)\)""")

/** A dtype that NumPy lacks is read as unsigned integers. */
internal fun readNpy(file: File): Tensor {
    // A private mapping is a direct buffer that a runtime may write to.
    val bytes = RandomAccessFile(file, "rw").use { it.channel.map(FileChannel.MapMode.PRIVATE, 0, it.length()) }
    bytes.order(ByteOrder.LITTLE_ENDIAN).get(ByteArray(PREAMBLE.length))
    val header = String(ByteArray(bytes.short.toInt()).also(bytes::get))
    val (kind, size, shape) = requireNotNull(HEADER_PATTERN.find(header)) { "$file is not a .npy file" }.destructured
    val dtype = if (kind == "b") "bool" else kind.replace("V", "u") + 8 * size.toInt()
    return Tensor(bytes.slice().order(ByteOrder.LITTLE_ENDIAN), shape.split(",").mapNotNull { it.trim().toIntOrNull() }, dtype)
}

/** A [tensor] with no shape takes that of the file that it replaces, if their sizes are equal. */
internal fun writeNpy(
    file: File,
    tensor: Tensor,
) {
    require(tensor.strides.isEmpty()) { "the output for ${file.name} has strides; it must be densely packed" }
    val elementBytes = getElementBytes(tensor.dtype)
    val count = (tensor.byteCount / elementBytes).toInt()
    val shape =
        tensor.shape ?: file
            .takeIf(File::exists)
            ?.let(::readNpy)
            ?.shape
            ?.takeIf { it.fold(1, Int::times) == count } ?: listOf(count)
    val kind =
        when {
            tensor.dtype == "bool" -> 'b'
            tensor.dtype.drop(1) == "${8 * elementBytes}" -> tensor.dtype[0]
            else -> 'u'
        }
    val header = "{'descr': '<$kind$elementBytes', 'fortran_order': False, 'shape': (${shape.joinToString("") { "$it," }})}\n"
    file.outputStream().use {
        it.write("$PREAMBLE${Char(header.length % 256)}${Char(header.length / 256)}$header".toByteArray(Charsets.ISO_8859_1))
        tensor.writeTo(it)
    }
}
