// stb_vorbis, on the file that is named, and stb_hexwave.
#define STB_VORBIS_HEADER_ONLY
#include "digest.h"
#include "stb_hexwave.h"
#include "stb_vorbis.h"

static void pull(stb_vorbis *stream) {
  static short shorts[2][4096], *short_channels[] = {shorts[0], shorts[1]};
  static float floats[2][4096], *float_channels[] = {floats[0], floats[1]};
  float **frame;
  int channels;
  NEED(stream);
  SEE(stb_vorbis_get_info(stream).sample_rate), SEE(stb_vorbis_get_comment(stream).comment_list_length);
  SEE(stb_vorbis_stream_length_in_samples(stream)), SEE(stb_vorbis_stream_length_in_seconds(stream));
  for (int wanted = 1; wanted <= 2; wanted++) {
    SEE(stb_vorbis_seek(stream, 9000 * wanted)), SEE(stb_vorbis_get_sample_offset(stream));
    SEE(stb_vorbis_get_samples_short(stream, wanted, short_channels, 900)), see(shorts, sizeof shorts);
    SEE(stb_vorbis_get_samples_short_interleaved(stream, 2, shorts[0], 900)), see(shorts, sizeof shorts);
    SEE(stb_vorbis_get_samples_float(stream, wanted, float_channels, 900)), see(floats, sizeof floats);
    SEE(stb_vorbis_get_samples_float_interleaved(stream, wanted, floats[0], 900)), see(floats, sizeof floats);
    SEE(stb_vorbis_seek_frame(stream, 3000)), SEE(stb_vorbis_get_file_offset(stream));
    SEE(stb_vorbis_get_frame_short(stream, wanted, short_channels, 4096)), see(shorts, sizeof shorts);
    SEE(stb_vorbis_get_frame_short_interleaved(stream, 2, shorts[0], 4096)), see(shorts, sizeof shorts);
  }
  SEE(stb_vorbis_seek_start(stream));
  int count = stb_vorbis_get_frame_float(stream, &channels, &frame);
  see(frame[0], 4 * count), SEE(stb_vorbis_get_error(stream));
  stb_vorbis_close(stream);
  show("pulled");
}

static void push(const uint8_t *data, int size) {
  int at, error, channels, count, used = 1;
  float **frame;
  stb_vorbis *stream = stb_vorbis_open_pushdata(data, size, &at, &error, 0);
  NEED(stream);
  for (int step = 0; used > 0 && at < size; step++, at += used) {
    if (step == 10)
      stb_vorbis_flush_pushdata(stream);
    used = stb_vorbis_decode_frame_pushdata(stream, data + at, size - at, &channels, &frame, &count);
    see(count ? frame[0] : 0, 4 * count);
  }
  stb_vorbis_close(stream);
  show("pushed");
}

int main(int count, char **arguments) {
  int size, channels, rate, error;
  short *samples;
  uint8_t *data = read_file(arguments[1], &size);
  count = stb_vorbis_decode_memory(data, size, &channels, &rate, &samples), see_and_free(samples, 2 * count * channels);
  count = stb_vorbis_decode_filename(arguments[1], &channels, &rate, &samples), see_and_free(samples, 2 * count * channels);
  pull(stb_vorbis_open_memory(data, size, &error, 0));
  pull(stb_vorbis_open_filename(arguments[1], &error, 0));
  pull(stb_vorbis_open_file(fopen(arguments[1], "rb"), 1, &error, 0));
  push(data, size);

  static float wave[2000];
  HexWave oscillator;
  hexwave_init(32, 16, 0);
  hexwave_create(&oscillator, 1, .3f, .5f, .1f);
  hexwave_generate_samples(wave, 1000, &oscillator, .013f);
  hexwave_change(&oscillator, 0, .7f, -.2f, 0);
  hexwave_generate_samples(wave + 1000, 1000, &oscillator, .04f);
  hexwave_shutdown(0);
  see(wave, sizeof wave), show("waves");
}
