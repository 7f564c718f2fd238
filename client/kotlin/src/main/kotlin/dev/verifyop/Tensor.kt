package dev.verifyop

import java.io.ByteArrayOutputStream
import java.io.OutputStream
import java.nio.Buffer
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.DoubleBuffer
import java.nio.FloatBuffer
import java.nio.IntBuffer
import java.nio.LongBuffer
import java.nio.ShortBuffer
import java.util.Base64

/** `scale * (stored - zeroPoint)`, for the tensor or along [axis]; or ggml's [blockFormat], such as "q4_k". */
data class Quantization(
    val scales: List<Double> = emptyList(),
    val zeroPoints: List<Int> = emptyList(),
    val axis: Int = 0,
    val blockSize: Int = 0,
    val blockFormat: String? = null,
)

/**
 * A view of [values], which is a primitive array or a `java.nio` buffer, and is not copied. If [values] is null,
 * this is an output of which only the shape is known.
 *
 * A buffer is read from index 0 to its limit, whatever its position, because runtimes leave the position at the end.
 * The bytes of a `ByteBuffer` must be little-endian, as they are in the native order.
 *
 * @property shape if null, an input is a vector, and an output takes the operator's shape.
 * @property dtype such as "f16" for half floats in a `ShortArray`. Bytes have no default dtype.
 * @property strides in elements.
 */
class Tensor(
    values: Any?,
    val shape: List<Int>? = null,
    dtype: String? = null,
    val strides: List<Int> = emptyList(),
    val quantization: Quantization? = null,
) {
    constructor(values: Any?, vararg shape: Int) : this(values, shape.toList())

    val buffer: Buffer? = values?.let(::wrapInBuffer)
    val dtype: String =
        dtype ?: when (values) {
            is BooleanArray -> "bool"
            else -> requireNotNull(getBufferDtype(buffer)) { "a tensor of bytes needs a dtype, such as \"i8\" or \"f32\"" }
        }
    private val bufferElementBytes: Int = getBufferDtype(buffer)?.let(::getElementBytes) ?: 1
    internal val byteCount: Long get() = (buffer?.limit() ?: 0).toLong() * bufferElementBytes

    /** Writes the values in pieces, so that a large tensor needs no second copy on the heap. */
    internal fun writeTo(stream: OutputStream) {
        val piece = ByteBuffer.allocate(PIECE_BYTES).order(ByteOrder.LITTLE_ENDIAN)
        val size = buffer?.limit() ?: 0
        for (start in 0 until size step PIECE_BYTES / bufferElementBytes) {
            val count = minOf(size - start, PIECE_BYTES / bufferElementBytes)

            fun <T : Buffer> T.selectPiece(): T = apply { limit(start + count).position(start) }
            when (buffer) {
                is ByteBuffer -> buffer.duplicate().selectPiece().get(piece.array(), 0, count)
                is ShortBuffer -> piece.asShortBuffer().put(buffer.duplicate().selectPiece())
                is IntBuffer -> piece.asIntBuffer().put(buffer.duplicate().selectPiece())
                is LongBuffer -> piece.asLongBuffer().put(buffer.duplicate().selectPiece())
                is FloatBuffer -> piece.asFloatBuffer().put(buffer.duplicate().selectPiece())
                is DoubleBuffer -> piece.asDoubleBuffer().put(buffer.duplicate().selectPiece())
                else -> error("unexpected buffer type: $buffer")
            }
            stream.write(piece.array(), 0, count * bufferElementBytes)
        }
    }

    /** Returns the fields of the proto. A large tensor is appended to [streamedTensors], if given, instead of encoded. */
    internal fun encode(
        streamedTensors: MutableList<Tensor>? = null,
        isOutput: Boolean = false,
    ): Map<String, Any?> {
        val content =
            when {
                buffer == null -> null
                streamedTensors != null && byteCount > MAX_INLINE_BYTES -> ("streamedBytes" to byteCount).also { streamedTensors.add(this) }
                else -> "data" to Base64.getEncoder().encodeToString(ByteArrayOutputStream().also(::writeTo).toByteArray())
            }
        return mapOf(
            "dtype" to toEnumName("DATA_TYPE", dtype),
            "shape" to (shape ?: listOf(byteCount / getElementBytes(dtype))),
            "flat" to (shape == null && isOutput),
            "strides" to strides,
            "quantization" to quantization?.let(::encodeQuantization),
        ) + listOfNotNull(content)
    }

    internal companion object {
        private const val PIECE_BYTES = 64 shl 10

        // The server may need the values of a tensor up to this size before it admits a request.
        private const val MAX_INLINE_BYTES = 64 shl 10

        fun from(value: Any?): Tensor? = value?.let { it as? Tensor ?: Tensor(it, shape = null) }

        /** A proto with no data becomes a new buffer that is filled with [fillByte]. */
        fun decode(
            json: Json,
            fillByte: Byte = 0,
        ): Tensor? {
            val dtype = fromEnumName("DATA_TYPE", json["dtype"]) ?: return null
            val shape = json["shape"].list.map { it.long.toInt() }
            val bytes =
                if (json["data"].isPresent) {
                    Base64.getDecoder().decode(json["data"].string)
                } else {
                    ByteArray(shape.fold(getElementBytes(dtype), Int::times)) { fillByte }
                }
            // Runtimes need direct buffers.
            val buffer = ByteBuffer.allocateDirect(bytes.size).order(ByteOrder.LITTLE_ENDIAN)
            buffer.duplicate().put(bytes)
            return Tensor(buffer, shape, dtype, quantization = json["quantization"].takeIf { it.isPresent }?.let(::decodeQuantization))
        }
    }
}

/** A dtype's name has its number of bits. Narrower dtypes occupy one byte. */
internal fun getElementBytes(dtype: String): Int = maxOf(1, (Regex("\\d+").find(dtype)?.value?.toInt() ?: 8) / 8)

private fun getBufferDtype(buffer: Buffer?): String? =
    when (buffer) {
        is ShortBuffer -> "i16"
        is IntBuffer -> "i32"
        is LongBuffer -> "i64"
        is FloatBuffer, null -> "f32"
        is DoubleBuffer -> "f64"
        else -> null
    }

private fun wrapInBuffer(values: Any): Buffer =
    when (values) {
        is ByteBuffer, is ShortBuffer, is IntBuffer, is LongBuffer, is FloatBuffer, is DoubleBuffer -> values as Buffer
        is BooleanArray -> ByteBuffer.wrap(ByteArray(values.size) { if (values[it]) 1 else 0 })
        is ByteArray -> ByteBuffer.wrap(values)
        is ShortArray -> ShortBuffer.wrap(values)
        is IntArray -> IntBuffer.wrap(values)
        is LongArray -> LongBuffer.wrap(values)
        is FloatArray -> FloatBuffer.wrap(values)
        is DoubleArray -> DoubleBuffer.wrap(values)
        else -> throw IllegalArgumentException("a tensor needs a primitive array or a java.nio buffer, not ${values.javaClass.name}")
    }

private fun encodeQuantization(quantization: Quantization): Map<String, Any?> =
    mapOf(
        "scales" to quantization.scales,
        "zeroPoints" to quantization.zeroPoints,
        "axis" to quantization.axis,
        "blockSize" to quantization.blockSize,
        "blockFormat" to toEnumName("BLOCK_FORMAT", quantization.blockFormat),
    )

private fun decodeQuantization(json: Json): Quantization =
    Quantization(
        json["scales"].list.map { it.double },
        json["zeroPoints"].list.map { it.long.toInt() },
        json["axis"].long.toInt(),
        json["blockSize"].long.toInt(),
        fromEnumName("BLOCK_FORMAT", json["blockFormat"]),
    )
