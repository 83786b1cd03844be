// stb_truetype and stb_rect_pack, on the font that is named.
#include "digest.h"
#include "stb_rect_pack.h"
#include "stb_truetype.h"

static uint8_t canvas[256 * 256];

static void glyph(const stbtt_fontinfo *font, int code) {
  int index = stbtt_FindGlyphIndex(font, code), box[4] = {0}, *a = box, *b = box + 1, *c = box + 2, *d = box + 3;
  float scale = stbtt_ScaleForPixelHeight(font, 20 + code % 23), shift[2];
#define BOX(call) (call, see(box, sizeof box))
#define BITMAP(call) do { uint8_t *bitmap = call; see(bitmap, *a * *b); stbtt_FreeBitmap(bitmap, 0); } while (0)
  BOX(stbtt_GetCodepointHMetrics(font, code, a, b)), BOX(stbtt_GetGlyphHMetrics(font, index, a, b));
  BOX(stbtt_GetCodepointBox(font, code, a, b, c, d)), BOX(stbtt_GetGlyphBox(font, index, a, b, c, d));
  BOX(stbtt_GetCodepointBitmapBox(font, code, scale, scale, a, b, c, d));
  BOX(stbtt_GetGlyphBitmapBox(font, index, scale, scale, a, b, c, d));
  BOX(stbtt_GetCodepointBitmapBoxSubpixel(font, code, scale, scale, .3f, .6f, a, b, c, d));
  SEE(stbtt_GetCodepointKernAdvance(font, 'A', code) + stbtt_GetGlyphKernAdvance(font, index, 36) + stbtt_IsGlyphEmpty(font, index));
  BITMAP(stbtt_GetCodepointBitmap(font, scale, scale, code, a, b, c, d));
  BITMAP(stbtt_GetGlyphBitmap(font, scale, 0, index, a, b, c, d));
  BITMAP(stbtt_GetCodepointBitmapSubpixel(font, scale, scale, .5f, .2f, code, a, b, c, d));
  BITMAP(stbtt_GetCodepointSDF(font, scale / 2, code, 2, 128, 30, a, b, c, d));
  stbtt_MakeCodepointBitmap(font, canvas, 50, 50, 256, scale, scale, code);
  stbtt_MakeGlyphBitmap(font, canvas + 50, 50, 50, 256, scale, scale, index);
  stbtt_MakeCodepointBitmapSubpixel(font, canvas + 100, 50, 50, 256, scale, scale, .1f, .9f, code);
  stbtt_MakeCodepointBitmapSubpixelPrefilter(font, canvas + 150, 60, 60, 256, scale, scale, 0, 0, 2 + code % 5, 2 + code % 4, shift, shift + 1, code);
  see(canvas, 60 * 256);
  stbtt_vertex *vertices;
  for (int i = stbtt_GetCodepointShape(font, code, &vertices) - 1; i >= 0; i--)
    SEE(vertices[i].x + 3 * vertices[i].y + vertices[i].type);
  stbtt_FreeShape(font, vertices);
}

static void pack(const uint8_t *data) {
  static stbtt_bakedchar baked[96];
  static stbtt_packedchar packed[96];
  stbtt_aligned_quad quad;
  stbtt_pack_context context;
  float x = 0, y = 0;
  SEE(stbtt_BakeFontBitmap(data, 0, 24, canvas, 256, 256, 32, 96, baked));
  stbtt_GetBakedQuad(baked, 256, 256, 40, &x, &y, &quad, 1), SEE(quad);
  NEED(stbtt_PackBegin(&context, canvas, 256, 256, 0, 1, 0));
  stbtt_PackSetOversampling(&context, 3, 2), stbtt_PackSetSkipMissingCodepoints(&context, 1);
  SEE(stbtt_PackFontRange(&context, data, 0, 14, 32, 96, packed));
  stbtt_PackEnd(&context);
  stbtt_GetPackedQuad(packed, 256, 256, 40, &x, &y, &quad, 0), SEE(quad), see(canvas, sizeof canvas);

  static stbrp_node nodes[200];
  static stbrp_rect rects[150];
  for (int heuristic = 0; heuristic < 2; heuristic++) {
    stbrp_context target;
    stbrp_init_target(&target, 200, 200, nodes, 200);
    stbrp_setup_heuristic(&target, heuristic), stbrp_setup_allow_out_of_mem(&target, 1);
    for (int i = 0; i < 150; i++)
      rects[i] = (stbrp_rect){.id = i, .w = 1 + i % 30, .h = 1 + i / 5};
    SEE(stbrp_pack_rects(&target, rects, 150)), see(rects, sizeof rects);
  }
  show("packing");
}

int main(int count, char **arguments) {
  int size, metrics[4] = {0};
  float scaled[3];
  uint8_t *data = read_file(arguments[1], &size);
  stbtt_fontinfo font;
  NEED(stbtt_GetNumberOfFonts(data) == 1 && stbtt_InitFont(&font, data, stbtt_GetFontOffsetForIndex(data, 0)));
  stbtt_GetFontVMetrics(&font, metrics, metrics + 1, metrics + 2), see(metrics, sizeof metrics);
  stbtt_GetFontVMetricsOS2(&font, metrics, metrics + 1, metrics + 2), see(metrics, sizeof metrics);
  stbtt_GetFontBoundingBox(&font, metrics, metrics + 1, metrics + 2, metrics + 3), see(metrics, sizeof metrics);
  stbtt_GetScaledFontVMetrics(data, 0, 17, scaled, scaled + 1, scaled + 2), see(scaled, sizeof scaled);
  SEE(stbtt_ScaleForMappingEmToPixels(&font, 12)), SEE(stbtt_FindMatchingFont(data, "DejaVu Sans", 0));
  const char *name = stbtt_GetFontNameString(&font, &size, 3, 1, 0x409, 1);
  SEE(stbtt_CompareUTF8toUTF16_bigendian("DejaVu Sans", 11, name, size)), see(name, size);
  static stbtt_kerningentry pairs[50];
  SEE(stbtt_GetKerningTableLength(&font) + stbtt_GetKerningTable(&font, pairs, 50)), see(pairs, sizeof pairs);
  for (int code = 33; code < 250; code += 3)
    glyph(&font, code < 127 || code > 160 ? code : 0x3b1 + code % 20);
  show("glyphs");
  pack(data);
}
